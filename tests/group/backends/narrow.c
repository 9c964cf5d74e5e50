/* A softswitch whose pools offer as little as a P4 target's, and which aborts if asked for more. */
#include "core/group/pool/kernel.h"
#include "core/wire/chunk.h"
#include "wrapper.h"

#include <stdlib.h>

enum { CHUNK_SIZE = 32 * sizeof(int32_t), POOL_CELLS = 64 };

static void narrow_capabilities(void *instance, ask_capabilities *capabilities) {
  inner->capabilities(instance, capabilities);
  capabilities->full_pools = false;
  capabilities->pool_reductions[ASK_TYPE_I32] = 1 << ASK_REDUCE_SUM;
  capabilities->largest_chunk = CHUNK_SIZE;
  capabilities->largest_pool = POOL_CELLS;
}

static void narrow_send(void *instance, const ask_frame *frames, size_t count) {
  for (const ask_frame *raw = frames; raw < frames + count; raw++) {
    struct frame frame;
    struct chunk chunk;
    if (frame_parse(&frame, raw->data, raw->size) && frame.header.type == FRAME_CHUNK &&
        chunk_parse(&chunk, &frame) &&
        (chunk.label.operation != operation_of(ASK_TYPE_I32, ASK_REDUCE_SUM) ||
         chunk.label.flags & LABEL_SPARSE || chunk.size > CHUNK_SIZE))
      abort();
  }
  inner->send(instance, frames, count);
}

static size_t narrow_receive(void *instance, ask_frame *frames, size_t capacity) {
  return inner->receive(instance, frames, capacity);
}

static int narrow_open_pool(void *instance, ask_pool *pool) {
  if (pool->cells > POOL_CELLS || pool->chunk_size > CHUNK_SIZE || pool->parent_generation)
    abort();
  return inner->open_pool(instance, pool);
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = WRAPPER(narrow);
  return &backend;
}
