/* A run of packed rows, or of bypass records, on its way from a packer to a window. */
#ifndef ASK_NET_BLOCK_H
#define ASK_NET_BLOCK_H

#include "core/base/base.h"

#include <stdlib.h>

enum stream { STREAM_ROWS, STREAM_BYPASS, STREAMS };

struct block {
  struct block *next;
  enum stream stream;
  uint32_t partition;
  uint32_t tuples;
  uint32_t size;
  uint64_t digest;
  uint8_t bytes[];
};

struct block_queue {
  struct block *first, *last;
  size_t bytes;
};

static inline void block_queue_push(struct block_queue *queue, struct block *block) {
  block->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = block;
  queue->last = block;
  queue->bytes += block->size;
}

static inline struct block *block_queue_pop(struct block_queue *queue) {
  struct block *block = queue->first;
  if (block) {
    queue->first = block->next;
    queue->bytes -= block->size;
  }
  return block;
}

static inline void block_queue_free(struct block_queue *queue) {
  while (queue->first)
    free(block_queue_pop(queue));
}

#endif
