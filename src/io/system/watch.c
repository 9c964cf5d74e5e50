#include "io/system/watch.h"

#include "core/base/containers.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;

int watch_start(int epoll_fd, struct watch *watch, int fd, uint32_t events,
                void (*on_ready)(struct watch *, uint32_t)) {
  /* First, since another thread may be waiting on the set. */
  *watch = (struct watch){.fd = fd, .epoll_fd = epoll_fd, .events = events, .on_ready = on_ready};
  if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {watch}}) != 0) {
    int error = errno;
    close(fd);
    *watch = (struct watch){0};
    return error;
  }
  pthread_mutex_lock(&lock);
  DL_APPEND(watches, watch);
  pthread_mutex_unlock(&lock);
  return 0;
}

void watch_change(struct watch *watch, uint32_t events) {
  if (events != watch->events)
    epoll_ctl(watch->epoll_fd, EPOLL_CTL_MOD, watch->fd, &(struct epoll_event){events, {watch}});
  watch->events = events;
}

void watch_stop(struct watch *watch) {
  if (!watch->on_ready)
    return;
  /* Closing alone would leave it in the set while a new child still holds a copy. */
  epoll_ctl(watch->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
  pthread_mutex_lock(&lock);
  close(watch->fd);
  DL_DELETE(watches, watch);
  pthread_mutex_unlock(&lock);
  watch->on_ready = NULL;
}

void watches_before_fork(void) {
  pthread_mutex_lock(&lock);
}

void watches_after_fork(bool in_child) {
  for (; in_child && watches; watches = watches->next)
    close(watches->fd);
  pthread_mutex_unlock(&lock);
}
