/* Frames in one buffer, first in, first out. */
#ifndef ASK_WIRE_FRAME_QUEUE_H
#define ASK_WIRE_FRAME_QUEUE_H

#include "core/base/pages.h"

#include <ask/backend.h>

struct frame_queue {
  struct pages buffer;
  size_t read_at, write_at;
};

/* Makes room for the largest frame, so that some still pass once memory has run out. */
bool frame_queue_prepare(struct frame_queue *queue);
/* Out of memory, it drops the frame, as a network may. */
void frame_queue_push(struct frame_queue *queue, const ask_address *peer, const uint8_t *data,
                      size_t size);
void frame_queue_push_frame(struct frame_queue *queue, const ask_frame *frame);
/* The frames are valid until the next push. */
size_t frame_queue_take(struct frame_queue *queue, ask_frame *frames, size_t capacity);
void frame_queue_free(struct frame_queue *queue);

static inline bool frame_queue_empty(const struct frame_queue *queue) {
  return queue->read_at == queue->write_at;
}

#endif
