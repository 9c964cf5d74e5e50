/* Passes frames between two taps, each after the same delay. vde's wirefilter waits in whole
 * milliseconds, counted anew at every arrival, which nearly doubles a delay of one under load. */
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { SLOTS = 16384, LARGEST_FRAME = 1536, SECOND = 1000000000 };

/* Both directions have one delay, so one queue keeps the order of departure. */
static struct frame {
  int64_t due;
  int to;
  ssize_t size;
  char bytes[LARGEST_FRAME];
} queue[SLOTS];
static size_t head, tail;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int open_tap(const char *name) {
  struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
  snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
  int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (fd < 0 || ioctl(fd, TUNSETIFF, &request))
    err(1, "%s", name);
  return fd;
}

static void take(int from, int to, int64_t delay) {
  if (tail - head == SLOTS)
    errx(1, "more than %d frames are under way", SLOTS);
  struct frame *frame = &queue[tail % SLOTS];
  frame->size = read(from, frame->bytes, sizeof frame->bytes);
  frame->due = now() + delay;
  frame->to = to;
  tail += frame->size > 0;
}

/* Returns the nanoseconds until the next is due. */
static int64_t send_those_due(void) {
  for (; head != tail; head++) {
    const struct frame *frame = &queue[head % SLOTS];
    int64_t left = frame->due - now();
    if (left > 0)
      return left;
    if (write(frame->to, frame->bytes, (size_t)frame->size) != frame->size)
      err(1, "cannot pass a frame on");
  }
  head = tail = 0; /* So that the same few slots stay in the cache. */
  return SECOND;
}

int main(int argc, char **argv) {
  if (argc != 4)
    errx(2, "usage: %s TAP TAP MILLISECONDS", argv[0]);
  int64_t delay = (int64_t)(strtod(argv[3], NULL) * 1e6);
  struct pollfd taps[] = {{open_tap(argv[1]), .events = POLLIN},
                          {open_tap(argv[2]), .events = POLLIN}};
  for (;;) {
    int64_t pause = send_those_due();
    if (ppoll(taps, 2, &(struct timespec){pause / SECOND, pause % SECOND}, NULL) < 0)
      err(1, "ppoll");
    for (size_t i = 0; i < 2; i++)
      if (taps[i].revents)
        take(taps[i].fd, taps[!i].fd, delay);
  }
}
