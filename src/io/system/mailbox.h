/* Frames on their way from any thread to the one that has an epoll set. */
#ifndef ASK_IO_SYSTEM_MAILBOX_H
#define ASK_IO_SYSTEM_MAILBOX_H

#include "core/wire/frame_queue.h"
#include "io/system/watch.h"

#include <pthread.h>

struct mailbox {
  struct watch watch;
  void (*deliver)(struct mailbox *self, const ask_frame *frames, size_t count);
  pthread_mutex_t lock;
  struct frame_queue posted, in_hand;
};

/* Needs `deliver` set, and the rest zero. Returns 0 or an errno. */
int mailbox_open(struct mailbox *self, int epoll_fd);
/* Accepts one that was never opened. */
void mailbox_close(struct mailbox *self);
/* A full mailbox drops the frame, as a socket does. */
void mailbox_post(struct mailbox *self, const ask_frame *frame);

#endif
