/* A switch's threads beside its loop's. Each handles the watches in an epoll set of its own, and
 * helps with batches of work. None starts before it is needed. */
#ifndef ASK_IO_SYSTEM_POLLERS_H
#define ASK_IO_SYSTEM_POLLERS_H

#include "io/system/watch.h"

#include <pthread.h>

enum { MOST_THREADS = 256 };

struct pollers {
  unsigned threads; /* With the loop's own, which is number 0. */
  pthread_mutex_t lock;
  pthread_cond_t is_idle;
  struct shared_work *batch;
  unsigned busy, started;
  bool is_stopping;
  struct poller *all[MOST_THREADS];
};

void pollers_init(struct pollers *self);
void pollers_free(struct pollers *self);
/* Waits for the threads to end, and then calls `stop_watches`, which may be NULL, for the watches
 * that they had. They start again when needed. */
void pollers_stop(struct pollers *self, void (*stop_watches)(void *), void *user);

/* The epoll set of a thread, from 1, which starts if it has not. Returns -1 if it cannot. */
int pollers_epoll(struct pollers *self, unsigned number);
/* As ask_backend_config's share(). */
void pollers_share(void *pollers, size_t count, void (*work)(void *, size_t), void *argument);

#endif
