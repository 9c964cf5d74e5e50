/* A chunk or its result between two ranks, as a block of their stream. docs/protocol.md describes
 * it. */
#ifndef ASK_WIRE_STREAMED_CHUNK_H
#define ASK_WIRE_STREAMED_CHUNK_H

#include "core/wire/block.h"
#include "core/wire/chunk.h"

struct streamed_chunk {
  uint64_t number;
  uint32_t level; /* Of the pool that a chunk goes to, or that a result comes from. */
  bool is_result;
  struct chunk chunk;
};

/* NULL without memory. */
struct block *streamed_chunk_write(const struct streamed_chunk *self);
/* Fails if it is short, or has been changed. */
bool streamed_chunk_parse(struct streamed_chunk *self, const uint8_t *bytes, size_t size);

#endif
