/* The totals of one share of a receiver's keys. One thread at a time works on it, in short steps.
 */
#ifndef ASK_AGG_SHARD_H
#define ASK_AGG_SHARD_H

#include "core/agg/table.h"
#include "core/base/failure.h"
#include "core/base/memory_budget.h"
#include "core/wire/block.h"

/* The failure of a shard that the budget has stopped. Its owner can say more. */
#define OVER_THE_LIMIT "the receiver reached its memory limit"

struct shard {
  struct table table;
  struct memory_budget *budget;
  size_t charged;
  struct failure failure;     /* After which it has no more steps to take. */
  struct pages carries;       /* For each word, in units of 2^64; empty until a sum first wraps. */
  uint64_t discarded, digest; /* The terms of the values that have lost, and of the totals. */
  size_t bytes_merged;        /* Of the block in hand. */
  uint32_t keys_checked;
};

void shard_init(struct shard *shard, const struct schema *schema, struct hash_seed seed,
                struct memory_budget *budget);
void shard_free(struct shard *shard);

/* Returns true once it is done with the block, and otherwise must be called with it again. */
bool shard_merge(struct shard *shard, const struct block *block);
/* Returns true once every total is known to fit, and is in the digest. Only reading may follow. */
bool shard_seal(struct shard *shard);

#endif
