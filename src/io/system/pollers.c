#include "io/system/pollers.h"

#include "io/system/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 16 };

struct shared_work {
  void (*work)(void *argument, size_t index);
  void *argument;
  size_t count;
  atomic_size_t next;
};

struct poller {
  struct pollers *pollers;
  pthread_t thread;
  struct watch bell;
  bool is_done;
};

void pollers_init(struct pollers *self) {
  *self = (struct pollers){.threads = 1};
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->is_idle, NULL);
}

void pollers_free(struct pollers *self) {
  pollers_stop(self, NULL, NULL);
  pthread_cond_destroy(&self->is_idle);
  pthread_mutex_destroy(&self->lock);
}

static void work_on(struct shared_work *batch) {
  for (size_t index; (index = atomic_fetch_add(&batch->next, 1)) < batch->count;)
    batch->work(batch->argument, index);
}

static void on_bell(struct watch *watch, uint32_t events) {
  (void)events;
  struct poller *poller = CONTAINER_OF(watch, struct poller, bell);
  struct pollers *self = poller->pollers;
  eventfd_read(watch->fd, &(eventfd_t){0});
  pthread_mutex_lock(&self->lock);
  struct shared_work *batch = self->batch;
  if (batch) {
    self->busy++;
    pthread_mutex_unlock(&self->lock);
    work_on(batch);
    pthread_mutex_lock(&self->lock);
    if (!--self->busy)
      pthread_cond_signal(&self->is_idle);
  }
  poller->is_done = self->is_stopping;
  pthread_mutex_unlock(&self->lock);
}

static void *poll_until_stopped(void *argument) {
  struct poller *poller = argument;
  pthread_setname_np(pthread_self(), "ask-switch");
  while (!poller->is_done) {
    struct epoll_event events[EVENT_BATCH];
    for (int i = epoll_wait(poller->bell.epoll_fd, events, EVENT_BATCH, -1); i-- > 0;) {
      struct watch *watch = events[i].data.ptr;
      watch->on_ready(watch, events[i].events);
    }
  }
  return NULL;
}

static void destroy(struct poller *poller, int epoll_fd) {
  watch_stop(&poller->bell);
  if (epoll_fd >= 0)
    close(epoll_fd);
  free(poller);
}

static bool start_another(struct pollers *self) {
  struct poller *poller = self->started + 1 < self->threads ? calloc(1, sizeof *poller) : NULL;
  if (!poller)
    return false;
  poller->pollers = self;
  int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  int fd = epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (fd < 0 || watch_start(epoll_fd, &poller->bell, fd, EPOLLIN, on_bell) ||
      thread_start(&poller->thread, poll_until_stopped, poller)) {
    destroy(poller, epoll_fd);
    return false;
  }
  self->all[++self->started] = poller;
  return true;
}

int pollers_epoll(struct pollers *self, unsigned number) {
  pthread_mutex_lock(&self->lock);
  while (self->started < number && start_another(self))
    continue;
  int epoll_fd = number <= self->started ? self->all[number]->bell.epoll_fd : -1;
  pthread_mutex_unlock(&self->lock);
  return epoll_fd;
}

static void ring_bells(const struct pollers *self, size_t count) {
  for (size_t number = 1; number <= count; number++)
    eventfd_write(self->all[number]->bell.fd, 1);
}

void pollers_stop(struct pollers *self, void (*stop_watches)(void *), void *user) {
  pthread_mutex_lock(&self->lock);
  self->is_stopping = true;
  pthread_mutex_unlock(&self->lock);
  ring_bells(self, self->started);
  for (unsigned number = 1; number <= self->started; number++)
    pthread_join(self->all[number]->thread, NULL);
  if (stop_watches)
    stop_watches(user);
  for (; self->started; self->started--)
    destroy(self->all[self->started], self->all[self->started]->bell.epoll_fd);
  self->is_stopping = false;
}

/* The caller never waits for a thread to wake, only for those that have taken work. */
void pollers_share(void *pollers, size_t count, void (*work)(void *, size_t), void *argument) {
  struct pollers *self = pollers;
  struct shared_work batch = {work, argument, count, 0};
  pthread_mutex_lock(&self->lock);
  while (self->started + 1 < count && start_another(self))
    continue;
  self->batch = &batch;
  size_t helpers = MIN(self->started, count);
  pthread_mutex_unlock(&self->lock);
  ring_bells(self, helpers);
  work_on(&batch);
  pthread_mutex_lock(&self->lock);
  self->batch = NULL;
  while (self->busy)
    pthread_cond_wait(&self->is_idle, &self->lock);
  pthread_mutex_unlock(&self->lock);
}
