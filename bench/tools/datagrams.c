/* Usage: bench_datagrams WAY DATAGRAMS SEGMENTS SIZE
 *
 * Two processes throw a window of UDP datagrams back and forth over loopback for a second, and the
 * first prints its round trips a second. A datagram has so many segments of that size. WAY is how
 * both use the kernel:
 *   sockets    epoll, recvmmsg and sendmmsg
 *   batched    epoll, and as many operations in one call of io_uring
 *   multishot  one standing receive into provided buffers, with the ring in an epoll set
 *   alone      the same, but it waits in the ring, and only one thread may ever use that */
#include <arpa/inet.h>
#include <err.h>
#include <liburing.h>
#include <netinet/udp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 64, AT_ONCE = 8, BUFFER_SIZE = 65 << 10, RECEIVE = 1 };
enum way { SOCKETS, BATCHED, MULTISHOT, ALONE };

static enum way way;
static int udp, epoll_fd;
static struct io_uring ring;
static struct io_uring_buf_ring *provided;
static struct mmsghdr out, in[AT_ONCE];
static char buffers[MOST][BUFFER_SIZE];

static void check(bool is_done, const char *what) {
  if (!is_done)
    errx(1, "%s failed", what);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void provide(unsigned id) {
  io_uring_buf_ring_add(provided, buffers[id], BUFFER_SIZE, (unsigned short)id, MOST - 1, 0);
  io_uring_buf_ring_advance(provided, 1);
}

static void arm(void) {
  static struct msghdr shape = {.msg_namelen = sizeof(struct sockaddr_in), .msg_controllen = 64};
  struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
  io_uring_prep_recvmsg_multishot(sqe, udp, &shape, 0);
  sqe->flags |= IOSQE_BUFFER_SELECT;
  sqe->buf_group = 0;
  sqe->user_data = RECEIVE;
  io_uring_submit(&ring);
}

static void prepare(void) {
  static struct iovec pieces[AT_ONCE];
  static char envelopes[AT_ONCE][2][64];
  for (size_t i = 0; i < AT_ONCE; i++) {
    pieces[i] = (struct iovec){buffers[i], BUFFER_SIZE};
    in[i].msg_hdr = (struct msghdr){envelopes[i][0], 64, &pieces[i], 1, envelopes[i][1], 64, 0};
  }
  unsigned flags = way == ALONE ? IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN : 0;
  check(way == SOCKETS || io_uring_queue_init(2 * MOST, &ring, flags) == 0, "io_uring");
  epoll_fd = epoll_create1(0);
  if (way != ALONE)
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, way == MULTISHOT ? ring.ring_fd : udp,
              &(struct epoll_event){.events = EPOLLIN});
  if (way < MULTISHOT)
    return;
  size_t page = (size_t)getpagesize();
  provided = memset(aligned_alloc(page, page), 0, page);
  struct io_uring_buf_reg group = {.ring_addr = (uintptr_t)provided, .ring_entries = MOST};
  check(io_uring_register_buf_ring(&ring, &group, 0) == 0, "providing buffers");
  for (unsigned id = 0; id < MOST; id++)
    provide(id);
  arm();
}

/* Returns how many datagrams have come. */
static unsigned reap(void) {
  unsigned received = 0;
  for (struct io_uring_cqe *cqe; io_uring_peek_cqe(&ring, &cqe) == 0;) {
    struct io_uring_cqe done = *cqe;
    io_uring_cqe_seen(&ring, cqe);
    received += done.user_data == RECEIVE && done.res > 0;
    if (done.flags & IORING_CQE_F_BUFFER)
      provide(done.flags >> IORING_CQE_BUFFER_SHIFT);
    if (way >= MULTISHOT && done.user_data == RECEIVE && !(done.flags & IORING_CQE_F_MORE))
      arm();
  }
  return received;
}

static void send_some(unsigned count) {
  struct mmsghdr messages[MOST];
  for (unsigned i = 0; i < count; i++) {
    messages[i] = out;
    if (way == SOCKETS)
      continue;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_sendmsg(sqe, udp, &out.msg_hdr, MSG_DONTWAIT);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = 0;
  }
  if (way == SOCKETS && count)
    sendmmsg(udp, messages, count, MSG_DONTWAIT);
  else if (way == BATCHED || way == MULTISHOT)
    io_uring_submit(&ring);
}

static unsigned receive_some(void) {
  if (way == ALONE)
    io_uring_submit_and_wait(&ring, 1);
  else if (way != MULTISHOT || !io_uring_cq_ready(&ring))
    epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1);
  if (way == SOCKETS) {
    int received = recvmmsg(udp, in, AT_ONCE, MSG_DONTWAIT, NULL);
    return received < 0 ? 0 : (unsigned)received;
  }
  for (size_t i = 0; way == BATCHED && i < AT_ONCE; i++) {
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_recvmsg(sqe, udp, &in[i].msg_hdr, MSG_DONTWAIT);
    sqe->user_data = RECEIVE;
  }
  if (way == BATCHED)
    io_uring_submit_and_wait(&ring, AT_ONCE);
  return reap();
}

static int open_socket(struct sockaddr_in *address, int segment_size) {
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  check(bind(fd, (struct sockaddr *)address, sizeof *address) == 0 &&
            getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){4 << 20}, sizeof(int)) == 0 &&
            setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int)) == 0 &&
            setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment_size, sizeof(int)) == 0,
        "opening a socket");
  return fd;
}

int main(int count, char **arguments) {
  static const char *const ways[] = {"sockets", "batched", "multishot", "alone"};
  check(count == 5, "reading WAY DATAGRAMS SEGMENTS SIZE");
  while (way < ALONE && strcmp(arguments[1], ways[way]) != 0)
    way++;
  unsigned long window = strtoul(arguments[2], NULL, 10),
                segments = strtoul(arguments[3], NULL, 10), size = strtoul(arguments[4], NULL, 10);
  static char payload[BUFFER_SIZE];
  check(window <= MOST && segments * size <= sizeof payload, "fitting the window");
  struct sockaddr_in addresses[2];
  int fds[2];
  for (size_t i = 0; i < 2; i++)
    fds[i] = open_socket(&addresses[i], segments > 1 ? (int)size : 0);
  bool echoes = fork() == 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(10); /* Nothing is sent again, so a loss would stop it. */
  udp = fds[echoes];
  struct iovec piece = {payload, segments * size};
  out.msg_hdr = (struct msghdr){&addresses[!echoes], sizeof *addresses, &piece, .msg_iovlen = 1};
  prepare();
  if (!echoes)
    send_some((unsigned)window);
  unsigned long trips = 0;
  double began = seconds();
  while (echoes || seconds() < began + 1) {
    unsigned received = receive_some();
    send_some(received);
    trips += received;
  }
  printf("%f\n", (double)trips / (seconds() - began));
  return 0;
}
