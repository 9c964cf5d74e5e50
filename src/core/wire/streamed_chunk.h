/* A chunk or its result between two ranks, as a block of their stream:
 *
 *   offset  size
 *    0      4     the low half of the fingerprint of all that follows
 *    4      8     the chunk's number
 *   12      2     the tree: 3 times the lane, plus 0 in place of a lost switch, 1 among the hosts,
 *                 or 2 where each rank is a member
 *   14      2     the step
 *   16      4     the terms
 *   20            the label and the elements, as in chunk.h, without padding */
#ifndef ASK_WIRE_STREAMED_CHUNK_H
#define ASK_WIRE_STREAMED_CHUNK_H

#include "core/wire/block.h"
#include "core/wire/chunk.h"

enum chunk_step {
  STEP_TO_CLUSTER,
  STEP_TO_TOP,
  STEP_FROM_TOP,
  STEP_FROM_CLUSTER,
  STEP_TO_ALL, /* Each member combines the chunks for itself. */
  STEPS
};

struct streamed_chunk {
  uint64_t number;
  uint8_t tree; /* Of the group's, each of which numbers its chunks. */
  uint8_t step;
  struct chunk chunk;
};

/* NULL without memory. */
struct block *streamed_chunk_write(const struct streamed_chunk *self);
/* Fails if it is short, or has been changed. */
bool streamed_chunk_parse(struct streamed_chunk *self, const uint8_t *bytes, size_t size);

#endif
