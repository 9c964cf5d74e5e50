/* A softswitch whose pools offer as little as a P4 target's, and which aborts if asked for more. */
#include "core/group/pool/kernel.h"
#include "core/wire/chunk.h"

#include <stdlib.h>

enum { CHUNK_SIZE = 32 * sizeof(int32_t), POOL_CELLS = 64 };

static const ask_backend *inner;

static int narrow_open(void **instance, const ask_backend_config *config) {
  inner = config->builtin("softswitch");
  return inner->open(instance, config);
}

static void narrow_close(void *instance) {
  inner->close(instance);
}

static void narrow_capabilities(void *instance, ask_capabilities *capabilities) {
  inner->capabilities(instance, capabilities);
  capabilities->full_pools = false;
  capabilities->pool_reductions[ASK_TYPE_I32] = 1 << ASK_REDUCE_SUM;
  capabilities->largest_chunk = CHUNK_SIZE;
  capabilities->largest_pool = POOL_CELLS;
}

static int narrow_lease(void *instance, ask_lease *lease) {
  return inner->lease(instance, lease);
}

static void narrow_release(void *instance, uint32_t index) {
  inner->release(instance, index);
}

static int narrow_grant(void *instance, ask_channel *channel) {
  return inner->grant(instance, channel);
}

static void narrow_revoke(void *instance, uint32_t index) {
  inner->revoke(instance, index);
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

static void narrow_close_pool(void *instance, uint64_t generation) {
  inner->close_pool(instance, generation);
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = {.size = sizeof backend,
                                      .name = "narrow",
                                      .open = narrow_open,
                                      .close = narrow_close,
                                      .capabilities = narrow_capabilities,
                                      .lease = narrow_lease,
                                      .release = narrow_release,
                                      .grant = narrow_grant,
                                      .revoke = narrow_revoke,
                                      .send = narrow_send,
                                      .receive = narrow_receive,
                                      .open_pool = narrow_open_pool,
                                      .close_pool = narrow_close_pool};
  return &backend;
}
