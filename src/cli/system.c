#include "cli/system.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

unsigned core_count(void) {
  cpu_set_t cores;
  /* It fails only on a machine with more cores than the set holds. */
  if (sched_getaffinity(0, sizeof cores, &cores) != 0)
    return MAX_THREADS;
  return (unsigned)CPU_COUNT(&cores);
}

void run_parallel(unsigned threads, void *(*work)(void *), void *shared) {
  pthread_t others[MAX_THREADS];
  unsigned started = 0;
  while (started + 1 < threads && pthread_create(&others[started], NULL, work, shared) == 0)
    started++;
  work(shared);
  while (started)
    pthread_join(others[--started], NULL);
}

double monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

size_t write_fully(int fd, const void *bytes, size_t size) {
  size_t done = 0;
  while (done < size) {
    ssize_t written = write(fd, (const char *)bytes + done, size - done);
    if (written >= 0)
      done += (size_t)written;
    else if (errno == EAGAIN)
      poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    else if (errno != EINTR)
      break;
  }
  return done;
}

void say_without_waiting(const char *start, const char *rest) {
  char line[PIPE_BUF];
  char *end = mempcpy(line, start, strnlen(start, sizeof line / 2));
  end = mempcpy(end, rest, strnlen(rest, sizeof line / 2 - 1));
  *end++ = '\n';
  if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0)
    write_fully(STDERR_FILENO, line, (size_t)(end - line));
}
