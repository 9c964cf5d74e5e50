/* Lets a shard go on past its memory. When the shard is full, its totals go to disk, into buckets
 * by hash. At the end each bucket is merged on its own, and split again if it is still too large.
 * The result then stays on disk too. As with a shard, all work comes in short steps. */
#ifndef ASK_AGG_SPILL_H
#define ASK_AGG_SPILL_H

#include "core/agg/scatter.h"
#include "core/agg/shard.h"
#include "core/base/disk.h"

/* NULL without memory. It lowers the shard's share of memory to `memory`, less its own. */
struct spill *spill_new(struct shard *shard, struct disk *disk, size_t memory);
void spill_free(struct spill *self);

/* These stand in for the shard's, and leave their failures there. */
enum merge_result spill_merge(struct spill *self, const struct block *block);
bool spill_seal(struct spill *self, const struct total_check *check);

/* Of the result on disk, so 0 if all has fitted in memory. */
uint64_t spill_keys(const struct spill *self);

/* A block of a result, read back. It starts as zeros. */
struct loaded_block {
  const struct extent *extent;
  struct block *block;
  struct table table;
  struct failure failure;
};

/* As shard_table_at(), for a position in the result on disk. NULL on failure. Any thread may call
 * it. */
const struct table *spill_table_at(const struct spill *self, uint64_t *position,
                                   struct loaded_block *loaded);
void loaded_block_free(struct loaded_block *loaded);

#endif
