/* Threads that do a node's work beside it. They start as they are needed. With none allowed, the
 * loop does the work itself, a little at each turn. */
#ifndef ASK_IO_SYSTEM_WORKERS_H
#define ASK_IO_SYSTEM_WORKERS_H

#include "core/base/work.h"
#include "core/net/schedule.h"
#include "io/system/watch.h"

#include <pthread.h>

enum { MOST_WORKERS = 256 };

struct worker_pool {
  struct workers workers;
  struct schedule *schedule;
  struct watch news;
  pthread_mutex_t lock;
  pthread_cond_t has_work;
  struct work *queue;
  size_t allowed, started, idle, queued;
  bool is_stopping;
  pthread_t threads[MOST_WORKERS];
};

/* The cores that this process may run on. */
uint32_t usable_cores(void);

/* Returns 0 or an errno. Stop it either way. */
int worker_pool_start(struct worker_pool *self, int epoll_fd, struct schedule *schedule);
/* Raises the number of threads that it may have. */
void worker_pool_allow(struct worker_pool *self, size_t threads);
/* Finishes the work in hand. */
void worker_pool_stop(struct worker_pool *self);

#endif
