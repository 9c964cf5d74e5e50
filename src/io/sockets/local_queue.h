/* Keeps a socket's frames from filling the host's own queue. TCP leaves only about a millisecond of
 * its data there, so datagrams that took the rest would starve it. */
#ifndef ASK_IO_SOCKETS_LOCAL_QUEUE_H
#define ASK_IO_SOCKETS_LOCAL_QUEUE_H

#include "io/system/clock.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#define LOCAL_QUEUE_TIME (2 * MILLISECOND)
#define LOCAL_QUEUE_INTERVAL (8 * MILLISECOND)
#define SHORTEST_LOCAL_QUEUE (64 * KIB)

struct local_queue {
  size_t unchecked; /* Bytes since the queue was last seen to be short. */
  size_t sent;      /* In this interval. */
  uint64_t interval_began_at;
  size_t limit;
};

static inline void local_queue_on_sent(struct local_queue *self, size_t bytes) {
  self->unchecked += bytes;
  self->sent += bytes;
}

static inline bool local_queue_is_long(struct local_queue *self, int fd) {
  if (self->unchecked < MAX(self->limit, SHORTEST_LOCAL_QUEUE) / 4)
    return false;
  uint64_t now = clock_now(), interval = now - self->interval_began_at;
  if (interval >= LOCAL_QUEUE_INTERVAL) {
    self->limit = self->sent * LOCAL_QUEUE_TIME / interval;
    self->sent = 0;
    self->interval_began_at = now;
  }
  int queued = 0;
  ioctl(fd, SIOCOUTQ, &queued);
  bool is_long = (size_t)queued > MAX(self->limit, SHORTEST_LOCAL_QUEUE);
  self->unchecked = is_long ? self->unchecked : 0;
  return is_long;
}

#endif
