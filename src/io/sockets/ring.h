/* Many sendmsg or recvmsg calls for one system call: through io_uring, or through sendmmsg and
 * recvmmsg where it is blocked. Nothing waits, so nothing stays in flight between calls. */
#ifndef ASK_IO_SOCKETS_RING_H
#define ASK_IO_SOCKETS_RING_H

#include "core/base/base.h"

#include <liburing.h>
#include <sys/socket.h>

enum { RING_BATCH = 64 };

struct ring {
  bool is_uring;
  struct io_uring uring;
};

/* Returns 0, or the errno that rules io_uring out. A zeroed ring uses plain sockets. */
int ring_use_uring(struct ring *ring);
void ring_free(struct ring *ring);

/* Each result is a size or a negative errno. */
void ring_send(struct ring *ring, int fd, struct mmsghdr *messages, size_t count, int *results);
void ring_receive(struct ring *ring, int fd, struct mmsghdr *messages, size_t count, int *results);

#endif
