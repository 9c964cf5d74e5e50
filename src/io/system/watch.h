/* Descriptors in an epoll set. A forked child closes its copies of them all, or it would keep the
 * parent's ports busy and its connections open. */
#ifndef ASK_IO_SYSTEM_WATCH_H
#define ASK_IO_SYSTEM_WATCH_H

#include "core/base/base.h"

struct watch {
  int fd, epoll_fd;
  uint32_t events;
  void (*on_ready)(struct watch *watch, uint32_t events);
  struct watch *prev, *next;
};

/* Takes over the descriptor. Returns 0 or an errno. */
int watch_start(int epoll_fd, struct watch *watch, int fd, uint32_t events,
                void (*on_ready)(struct watch *, uint32_t));
void watch_change(struct watch *watch, uint32_t events);
/* Closes the descriptor. Accepts a watch that was never started. */
void watch_stop(struct watch *watch);

/* For pthread_atfork(). */
void watches_before_fork(void);
void watches_after_fork(bool in_child);

#endif
