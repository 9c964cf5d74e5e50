/* Counts different hashes: one by one while they are few, and then as HyperLogLog does. Its state
 * depends only on the set of them. */
#ifndef ASK_AGG_DISTINCT_H
#define ASK_AGG_DISTINCT_H

#include "core/agg/sorted.h"
#include "core/base/arena.h"
#include "core/wire/sketch.h"

/* Adds a hash to each of at most SEARCHES_AT_ONCE totals, which may repeat. They keep their bytes
 * in the arena. */
void distincts_add(struct value *const *totals, const uint64_t *hashes, size_t count,
                   struct arena *arena);
/* Returns what that takes from the two digests. */
uint64_t distinct_merge(struct value *total, struct value other, struct arena *arena);
uint64_t distinct_digest(struct value sketch);

/* 0 for a null. It uses only integers, so that all machines agree. */
int64_t distinct_estimate(struct value sketch);

#endif
