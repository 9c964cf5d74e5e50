#include "core/wire/frame_queue.h"

#include "core/wire/frame.h"

bool frame_queue_prepare(struct frame_queue *queue) {
  return pages_reserve(&queue->buffer, sizeof(ask_frame) + MAX_FRAME_SIZE);
}

void frame_queue_push(struct frame_queue *queue, const ask_address *peer, const uint8_t *data,
                      size_t size) {
  frame_queue_push_frame(queue, &(ask_frame){.data = data, .size = (uint32_t)size, .peer = *peer});
}

void frame_queue_push_frame(struct frame_queue *queue, const ask_frame *frame) {
  if (frame_queue_empty(queue))
    queue->read_at = queue->write_at = 0;
  if (!pages_reserve(&queue->buffer, queue->write_at + sizeof *frame + frame->size))
    return;
  uint8_t *out = (uint8_t *)queue->buffer.at + queue->write_at;
  memcpy(out, frame, sizeof *frame);
  memcpy(out + sizeof *frame, frame->data, frame->size);
  queue->write_at += sizeof *frame + frame->size;
}

size_t frame_queue_take(struct frame_queue *queue, ask_frame *frames, size_t capacity) {
  size_t count = 0;
  for (; count < capacity && !frame_queue_empty(queue); count++) {
    const uint8_t *in = (uint8_t *)queue->buffer.at + queue->read_at;
    memcpy(&frames[count], in, sizeof *frames);
    frames[count].data = in + sizeof *frames;
    queue->read_at += sizeof *frames + frames[count].size;
  }
  return count;
}

void frame_queue_free(struct frame_queue *queue) {
  pages_free(&queue->buffer);
}
