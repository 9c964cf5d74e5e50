#include "io/system/mailbox.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define MOST_BYTES (4 * MIB)
enum { FRAME_BATCH = 64 };

static void on_mail(struct watch *watch, uint32_t events) {
  (void)events;
  struct mailbox *self = CONTAINER_OF(watch, struct mailbox, watch);
  eventfd_read(watch->fd, &(eventfd_t){0});
  pthread_mutex_lock(&self->lock);
  struct frame_queue spare = self->in_hand;
  self->in_hand = self->posted;
  self->posted = spare;
  pthread_mutex_unlock(&self->lock);
  ask_frame frames[FRAME_BATCH];
  for (size_t count; (count = frame_queue_take(&self->in_hand, frames, FRAME_BATCH));)
    self->deliver(self, frames, count);
}

int mailbox_open(struct mailbox *self, int epoll_fd) {
  self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return fd < 0 ? errno : watch_start(epoll_fd, &self->watch, fd, EPOLLIN, on_mail);
}

void mailbox_close(struct mailbox *self) {
  watch_stop(&self->watch);
  frame_queue_free(&self->posted);
  frame_queue_free(&self->in_hand);
}

void mailbox_post(struct mailbox *self, const ask_frame *frame) {
  pthread_mutex_lock(&self->lock);
  bool was_empty = frame_queue_empty(&self->posted);
  if (was_empty || self->posted.write_at < MOST_BYTES)
    frame_queue_push_frame(&self->posted, frame);
  pthread_mutex_unlock(&self->lock);
  if (was_empty)
    eventfd_write(self->watch.fd, 1);
}
