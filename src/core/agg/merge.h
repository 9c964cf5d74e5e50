/* The receiver's totals: what the switch forwarded, and what was drained from it. */
#ifndef ASK_AGG_MERGE_H
#define ASK_AGG_MERGE_H

#include "core/agg/table.h"
#include "core/base/failure.h"
#include "core/wire/layout.h"

struct merge {
  ask_op op;
  uint64_t memory_limit;
  struct failure *failure;
  struct table table;
  struct pages carries; /* Per entry, in units of 2^64; empty until a sum first wraps. */
  size_t short_count, long_count;
  struct short_tuple shorts[TABLE_BATCH];
  struct long_key long_keys[TABLE_BATCH];
  int64_t long_values[TABLE_BATCH];
};

/* Errors go to `failure`, after which the merge ignores its input. */
void merge_init(struct merge *merge, ask_op op, struct hash_seed seed, uint64_t memory_limit,
                struct failure *failure);
void merge_free(struct merge *merge);

/* Takes the groups of a packed row (4-byte values) or of a drained line (8-byte values). Returns
 * the tuples, valid until the next call. */
const struct short_tuple *merge_groups(struct merge *merge, const struct geometry *geometry,
                                       uint32_t bitmap, const uint8_t *groups, unsigned value_size);
/* The key's bytes must stay until merge_release_keys(). */
void merge_record(struct merge *merge, struct long_key key, int64_t value);
void merge_release_keys(struct merge *merge);

/* Checks that every total fits, and that sums match the senders' digest. Then only reading is left.
 */
int merge_seal(struct merge *merge, uint64_t senders_digest);
/* The distinct keys so far, those of the tuples in hand included. */
uint32_t merge_count_keys(struct merge *merge);
size_t merge_memory(const struct merge *merge);

#endif
