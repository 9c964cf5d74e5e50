/* The totals of one share of a receiver's keys. One thread at a time works on it, in short steps.
 * It has a table of each kind, so that tiny keys and integers pay nothing for the others. */
#ifndef ASK_AGG_SHARD_H
#define ASK_AGG_SHARD_H

#include "core/agg/table.h"
#include "core/base/failure.h"
#include "core/base/memory_budget.h"
#include "core/wire/block.h"
#include "core/wire/value.h"

/* The failure of a shard that the budget has stopped. Its owner can say more. */
#define OVER_THE_LIMIT "the receiver reached its memory limit"

/* What the reader of a result can take. */
struct total_check {
  /* NULL takes all. It must not use anything but its arguments, since the store may outlive it. */
  bool (*accepts)(struct value total, uint32_t terms);
  uint32_t terms[MAX_WORDS]; /* For each word; with 0 it is not checked. */
};

/* The first total that failed that check. */
struct misfit {
  size_t word;
  bool is_null;
  uint32_t key_size;
  uint8_t key[256]; /* Its start. */
};

struct shard {
  const struct schema *schema;
  struct table tables[TABLE_KINDS];
  struct memory_budget *budget;
  size_t charged, most_memory;
  struct failure failure;     /* After which it has no more steps to take. */
  struct misfit misfit;       /* With ASK_ERROR_OVERFLOW. */
  uint64_t discarded, digest; /* What merging has taken from the terms, and the totals' terms. */
  size_t bytes_merged;        /* Of the block in hand. */
  struct sealing {
    uint32_t joined;              /* Keys of the wide table. */
    uint32_t kind, checked, kept; /* The table in hand, and its keys. */
  } sealing;
};

void shard_init(struct shard *shard, const struct schema *schema, struct hash_seed seed,
                struct memory_budget *budget);
/* Drops the totals, and takes new ones. The digest goes on. */
void shard_empty(struct shard *shard);

static inline uint64_t shard_keys(const struct shard *shard) {
  uint64_t keys = 0;
  for (size_t i = 0; i < TABLE_KINDS; i++)
    keys += shard->tables[i].count;
  return keys;
}

/* As store_table_at(). */
const struct table *shard_table_at(const struct shard *shard, uint64_t *position);

/* After either of the first two, it must be called with the same block again. */
enum merge_result { MERGE_GOES_ON, MERGE_LACKS_ROOM, MERGE_DONE };
enum merge_result shard_merge(struct shard *shard, const struct block *block);
/* Returns true once each key has one total, which passes the check and is in the digest. Only
 * reading may follow. */
bool shard_seal(struct shard *shard, const struct total_check *check);

#endif
