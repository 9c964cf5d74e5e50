/* Packs one partition's tuples into rows, and what fits no row into bypass records. */
#ifndef ASK_TASK_SEND_PACKER_H
#define ASK_TASK_SEND_PACKER_H

#include "core/net/block.h"
#include "core/wire/key.h"
#include "core/wire/layout.h"

struct packing_terms {
  ask_layout layout;
  uint32_t largest_value; /* In magnitude, that a row may carry. */
};

struct packer {
  struct block_queue *out;
  bool out_of_memory;
  uint32_t partition;
  uint32_t largest_value;
  struct geometry geometry;

  uint32_t depth;   /* Rows that wait at most. */
  uint8_t *waiting; /* Each group's queue of encoded tuples, from 8 * depth * its first slot. */
  uint32_t queued[ROW_SLOTS];
  uint64_t waiting_digest;

  struct block *records;
  uint32_t records_capacity;
};

/* The more partitions, the less each packer may hold. Allocates on first use. */
void packer_init(struct packer *packer, struct packing_terms terms, uint32_t partition,
                 uint32_t partitions, struct block_queue *out);
void packer_free(struct packer *packer);

void packer_add_short(struct packer *packer, const struct short_tuple *tuples, size_t count);
void packer_add_record(struct packer *packer, struct long_key key, int64_t value,
                       uint64_t fingerprint);
void packer_flush(struct packer *packer);

#endif
