/* A softswitch whose pools go wrong in the way that POOL_FAULT names as each opens. */
#include "core/group/pool/kernel.h"
#include "core/wire/chunk.h"
#include "wrapper.h"

#include <stdio.h>
#include <stdlib.h>

static char fault[32];
static uint64_t first_member;

static bool is(const char *name) {
  return strcmp(fault, name) == 0;
}

static void faulty_capabilities(void *instance, ask_capabilities *capabilities) {
  inner->capabilities(instance, capabilities);
}

static int faulty_open_pool(void *instance, ask_pool *pool) {
  const char *name = getenv("POOL_FAULT"); // NOLINT(concurrency-mt-unsafe): it is set beforehand.
  snprintf(fault, sizeof fault, "%s", name ? name : "");
  first_member = pool->member_generation;
  return inner->open_pool(instance, pool);
}

/* Most faults strike member 1's chunks in the odd cells only, so that good results lie between. */
static void spoil_chunk(uint8_t *bytes, const struct frame *frame, const struct chunk *chunk) {
  uint8_t *data = bytes + CHUNK_AT, *reduction = bytes + HEADER_SIZE + 3;
  bool is_hit = chunk->label.member == 1 && frame->header.index % 2;
  if (is("takes the minimum") && *reduction == ASK_REDUCE_MAX)
    *reduction = ASK_REDUCE_MIN;
  if (is("flips in every chunk") && chunk->label.member == 1)
    data[0] ^= 4;
  if (is("flips a bit") && is_hit && chunk->size > 256)
    data[frame->header.index % 64] ^= 16;
  if (is("flips two signs") && is_hit) {
    data[3] ^= 128;
    data[7] ^= 128;
  }

  if (is("loses a chunk") && is_hit)
    memset(data, 0, chunk->size);
}

static void faulty_send(void *instance, const ask_frame *frames, size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint8_t bytes[MAX_FRAME_SIZE];
    ask_frame raw = frames[i];
    struct frame frame;
    struct chunk chunk;
    if (frame_parse(&frame, raw.data, raw.size) && frame.header.type == FRAME_CHUNK &&
        chunk_parse(&chunk, &frame) && chunk.size) {
      raw.data = memcpy(bytes, raw.data, raw.size);
      spoil_chunk(bytes, &frame, &chunk);
    }
    inner->send(instance, &raw, 1);
  }
}

static void spoil_result(const struct chunk *result) {
  uint8_t *data = (uint8_t *)result->data;
  if (is("spoils all copies") ||
      (is("spoils first copies") && !(result->label.flags & LABEL_AGAIN)))
    data[0] ^= 1;
  if (is("moves an index") && result->label.flags & LABEL_SPARSE)
    data[result->label.count * sizeof(int32_t)] ^= 1;
}

static size_t faulty_receive(void *instance, ask_frame *frames, size_t capacity) {
  size_t count = inner->receive(instance, frames, capacity);
  for (size_t i = 0; i < count; i++) {
    struct frame frame;
    struct chunk chunk;
    if (frame_parse(&frame, frames[i].data, frames[i].size) && frame.header.type == FRAME_RESULT &&
        chunk_parse(&chunk, &frame) && chunk.size && frame.header.generation == first_member)
      spoil_result(&chunk);
  }
  return count;
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = WRAPPER(faulty);
  return &backend;
}
