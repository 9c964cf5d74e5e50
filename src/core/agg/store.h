/* A receiver's totals, in shards that different threads merge at once. Each shard has an inbox with
 * a lock of its own, and they share only counters. Any thread may make these calls. */
#ifndef ASK_AGG_STORE_H
#define ASK_AGG_STORE_H

#include "core/agg/spill.h"
#include "core/base/work.h"

struct store_config {
  struct schema schema;
  uint32_t shards;
  uint64_t memory_limit;
  size_t queue_limit; /* Bytes that wait to be merged, past which it is full. */
  struct hash_seed seed;
  struct workers *workers;       /* Notified when it has room again, is sealed, or has failed. */
  struct disk *disk;             /* To go on past the memory limit, or NULL. The store closes it. */
  long_keys_hash_fn *hash_longs; /* Or NULL. */
};

struct store_counters {
  uint64_t tuples, keys;
  uint64_t repeats; /* Tuples that found their key there. */
  uint64_t memory;
  size_t queued; /* Bytes that wait to be merged. */
};

struct store;

/* NULL without memory. */
struct store *store_open(const struct store_config *config);
/* It is freed once it has been released as often as it was opened and retained. */
struct store *store_retain(struct store *store);
void store_release(struct store *store);
/* From now on it drops what it is given, and its tables go. */
void store_abandon(struct store *store);

#define NO_LANE UINT32_MAX

/* Takes over a block of records. Where at least as many threads feed it as it has shards, each
 * gives its number as `lane`, and merges for itself. It keeps to one shard while it can, whose
 * table then stays in its cache. */
void store_submit(struct store *store, struct block *block, uint32_t lane);
/* Whether those who feed it should wait. */
bool store_is_full(const struct store *store);
/* For whatever else its receiver holds: memory_budget_raise(), with an error past the limit. */
int store_charge(struct store *store, size_t *charged, size_t size, struct failure *failure);
/* Passes on the first failure of any shard. */
int store_status(const struct store *store, struct failure *failure);
/* The total that this failure is about, or NULL. */
const struct misfit *store_misfit(const struct store *store);

/* No block may follow. May be repeated. Once it returns true, the totals can be read. The check may
 * be NULL. */
bool store_seal(struct store *store, const struct total_check *check);
/* Of a sealed store: what the digests of all of its blocks must add up to. */
uint64_t store_digest(const struct store *store);
/* The part of that which merging has discarded. */
uint64_t store_discarded(const struct store *store);
/* Of a sealed store: the table that has the total at `*position` of all, which becomes the position
 * in that table. NULL past the last, or if `loaded` fails, which only a store with a disk needs. */
const struct table *store_table_at(const struct store *store, uint64_t *position,
                                   struct loaded_block *loaded);

struct store_counters store_counters(const struct store *store);

#endif
