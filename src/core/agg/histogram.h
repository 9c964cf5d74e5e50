/* Counts by bucket, as in DDSketch (Masson et al., VLDB 2019). Past its schema's limit, a histogram
 * folds the buckets that are nearest to zero. What is left does not depend on the order. */
#ifndef ASK_AGG_HISTOGRAM_H
#define ASK_AGG_HISTOGRAM_H

#include "core/agg/sorted.h"
#include "core/base/arena.h"
#include "core/wire/sketch.h"

/* Counts a bucket in each of at most SEARCHES_AT_ONCE totals, which may repeat. They are null or
 * have FORM_TALLIES, and keep their bytes in the arena. */
void histograms_add(struct value *const *totals, const uint32_t *buckets, size_t count,
                    const struct schema *schema, struct arena *arena);
/* Returns what that takes from the two digests. */
uint64_t histogram_merge(struct value *total, struct value other, const struct schema *schema,
                         struct arena *arena);
uint64_t histogram_digest(struct value histogram);

#define WHOLE_SHARE UINT64_C(100000000000)

/* The first bucket by which that share of the values has come, or 0 if a count has overflowed. */
uint32_t histogram_bucket_at(struct value histogram, uint64_t share);

#endif
