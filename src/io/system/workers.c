#include "io/system/workers.h"

#include "core/base/containers.h"
#include "io/system/clock.h"
#include "io/system/thread.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define SMALL_WORK (128 * KIB)
#define LONGEST_TURN (500 * MICROSECOND)

uint32_t usable_cores(void) {
  cpu_set_t cores;
  /* It fails only on a machine with more cores than the set holds. */
  return sched_getaffinity(0, sizeof cores, &cores) ? MOST_WORKERS : (uint32_t)CPU_COUNT(&cores);
}

static void notify(struct workers *workers) {
  eventfd_write(CONTAINER_OF(workers, struct worker_pool, workers)->news.fd, 1);
}

static void enqueue(struct worker_pool *self, struct work *work) {
  DL_APPEND(self->queue, work);
  self->queued++;
}

/* Called locked, with work in the queue. What is left after a turn goes to the back. */
static void take_turn(struct worker_pool *self) {
  struct work *work = self->queue;
  DL_DELETE(self->queue, work);
  self->queued--;
  pthread_mutex_unlock(&self->lock);
  bool has_more;
  for (uint64_t end = clock_now() + LONGEST_TURN;
       (has_more = work->step(work)) && clock_now() < end;)
    continue;
  pthread_mutex_lock(&self->lock);
  if (has_more)
    enqueue(self, work);
}

static void *serve(void *pool) {
  struct worker_pool *self = pool;
  pthread_setname_np(pthread_self(), "ask-worker");
  pthread_mutex_lock(&self->lock);
  while (!self->is_stopping) {
    if (self->queue) {
      take_turn(self);
      continue;
    }
    self->idle++;
    pthread_cond_wait(&self->has_work, &self->lock);
    self->idle--;
  }
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static void offer(struct workers *workers, struct work *work) {
  struct worker_pool *self = CONTAINER_OF(workers, struct worker_pool, workers);
  pthread_mutex_lock(&self->lock);
  enqueue(self, work);
  if (self->queued > self->idle && self->started < self->allowed)
    self->started += !thread_start(&self->threads[self->started], serve, self);
  bool has_threads = self->started;
  pthread_mutex_unlock(&self->lock);
  if (has_threads)
    pthread_cond_signal(&self->has_work);
  else
    notify(workers);
}

static void on_news(struct watch *watch, uint32_t events) {
  (void)events;
  struct worker_pool *self = CONTAINER_OF(watch, struct worker_pool, news);
  eventfd_read(watch->fd, &(eventfd_t){0});
  pthread_mutex_lock(&self->lock);
  if (!self->started && self->queue)
    take_turn(self);
  if (!self->started && self->queue)
    notify(&self->workers);
  pthread_mutex_unlock(&self->lock);
  schedule_wake_watchers(self->schedule);
}

int worker_pool_start(struct worker_pool *self, int epoll_fd, struct schedule *schedule) {
  self->workers = (struct workers){offer, notify, SMALL_WORK};
  self->schedule = schedule;
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->has_work, NULL);
  int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return fd < 0 ? errno : watch_start(epoll_fd, &self->news, fd, EPOLLIN, on_news);
}

void worker_pool_allow(struct worker_pool *self, size_t threads) {
  pthread_mutex_lock(&self->lock);
  self->allowed = MIN(MAX(self->allowed, threads), MOST_WORKERS);
  pthread_mutex_unlock(&self->lock);
}

void worker_pool_stop(struct worker_pool *self) {
  if (!self->schedule)
    return;
  pthread_mutex_lock(&self->lock);
  self->is_stopping = true;
  pthread_cond_broadcast(&self->has_work);
  pthread_mutex_unlock(&self->lock);
  for (size_t i = 0; i < self->started; i++)
    pthread_join(self->threads[i], NULL);
  pthread_mutex_lock(&self->lock);
  while (self->queue)
    take_turn(self);
  pthread_mutex_unlock(&self->lock);
  watch_stop(&self->news);
  pthread_cond_destroy(&self->has_work);
  pthread_mutex_destroy(&self->lock);
}
