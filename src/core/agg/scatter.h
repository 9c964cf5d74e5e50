/* Writes tuples as records, each into a block for the shard that owns its key. */
#ifndef ASK_AGG_SCATTER_H
#define ASK_AGG_SCATTER_H

#include "core/agg/table.h"
#include "core/wire/block.h"

struct scatter_terms {
  const struct schema *schema;
  uint32_t partition, shards;
  uint32_t block_size;
};

struct scatter {
  struct scatter_terms terms;
  struct block_queue *out;
  bool is_bypass; /* Marks the blocks that it begins. */
  bool out_of_memory;
  uint64_t origin;
  struct open_block
      *open; /* Narrow ones for each shard, then wide ones, from the first tuple on. */
};

void scatter_init(struct scatter *self, struct scatter_terms terms, struct block_queue *out);
/* Drops what it has not flushed, and stays usable. */
void scatter_free(struct scatter *self);

/* For a schema of one word. */
void scatter_add_tuples(struct scatter *self, const struct short_tuple *tuples, size_t count);
/* For tuples out of rows or cells, which may be parts. It drops what is malformed. */
void scatter_add_row_tuples(struct scatter *self, const struct short_tuple *tuples, size_t count);
void scatter_add_short(struct scatter *self, struct short_key key, uint64_t fingerprint,
                       const int64_t *values);
void scatter_add_long(struct scatter *self, struct long_key key, uint64_t fingerprint,
                      const int64_t *values);
void scatter_add_longs(struct scatter *self, const struct long_key *keys,
                       const uint64_t *fingerprints, const int64_t *values, size_t count);
void scatter_add_wide(struct scatter *self, struct long_key key, uint64_t fingerprint,
                      const int64_t *words);
void scatter_add_entry(struct scatter *self, const struct table *table, size_t position,
                       uint64_t fingerprint);
void scatter_flush(struct scatter *self);

/* The more blocks are open at once, the smaller they are. */
static inline uint32_t scatter_block_size(size_t open_blocks) {
  return (uint32_t)MAX(MIN(MIB / open_blocks, 32 * KIB), 2 * KIB);
}

#endif
