#include "core/agg/histogram.h"

#include "core/agg/number.h"
#include "core/wire/key.h"

#include <stdlib.h>

typedef uint64_t stored_tally __attribute__((aligned(1), may_alias));

static inline size_t length_of(const struct value *total) {
  return total->size / sizeof(uint64_t);
}

static inline stored_tally *tallies_of(const struct value *total) {
  return (stored_tally *)total->bytes;
}

static inline bool has_at(const struct value *total, size_t at, uint32_t bucket) {
  return at < length_of(total) && tally_bucket(tallies_of(total)[at]) == bucket;
}

/* Linear in the count, so that adding discards nothing. */
static inline uint64_t digest_of(uint64_t tally) {
  return (short_key_hash((struct short_key){.low = tally_bucket(tally)}, FINGERPRINT_SEED) | 1) *
         tally_count(tally);
}

/* Where the bucket is, or belongs. */
static inline size_t place_of(const struct value *total, uint32_t bucket) {
  return sorted_place(total, tally_of(bucket, 0), sizeof(uint64_t));
}

/* As histogram_merge(), for a tally that belongs at `at`, and with no limit. */
static inline uint64_t put(struct value *total, size_t at, uint64_t tally, struct arena *arena) {
  if (!has_at(total, at, tally_bucket(tally))) {
    if (value_insert(total, at * sizeof tally, sizeof tally, arena)) {
      total->form = FORM_TALLIES;
      tallies_of(total)[at] = tally;
    }
    return 0;
  }
  uint64_t added = MIN(tally_count(tally), tally_count(~tallies_of(total)[at]));
  tallies_of(total)[at] += added;
  return UNLIKELY(added < tally_count(tally)) ? digest_of(tally - added) : 0;
}

static uint64_t fold(struct value *total, uint64_t tally, struct arena *arena) {
  uint32_t bucket = tally_bucket(tally) < BUCKET_ZERO ? BUCKET_ZERO - REACH_OF_FOLDED
                                                      : BUCKET_ZERO + REACH_OF_FOLDED;
  uint64_t folded = tally_of(bucket, tally_count(tally));
  return digest_of(tally) - digest_of(folded) + put(total, place_of(total, bucket), folded, arena);
}

/* The order in which buckets are folded. */
static inline int worth_of(uint64_t tally) {
  int reach = (int)tally_bucket(tally) - BUCKET_ZERO;
  return 2 * abs(reach) + (reach > 0);
}

/* For a new bucket, of a histogram that may be full. */
static uint64_t put_within_limit(struct value *total, size_t at, uint64_t tally, size_t limit,
                                 struct arena *arena) {
  stored_tally *tallies = tallies_of(total);
  size_t length = length_of(total), negatives = place_of(total, BUCKET_ZERO - REACH_OF_FOLDED),
         positive = place_of(total, BUCKET_ZERO + REACH_OF_FIRST_STEP);
  if (negatives + length - positive < limit || worth_of(tally) < 2 * REACH_OF_FIRST_STEP)
    return put(total, at, tally, arena);
  bool is_negative = positive == length ||
                     (negatives && worth_of(tallies[negatives - 1]) < worth_of(tallies[positive]));
  size_t least = is_negative ? negatives - 1 : positive;
  uint64_t loser = tallies[least];
  if (worth_of(tally) < worth_of(loser))
    return fold(total, tally, arena);
  memmove(tallies + least, tallies + least + 1, (length - least - 1) * sizeof loser);
  total->size -= sizeof loser;
  put(total, at - (least < at), tally, arena);
  return fold(total, loser, arena);
}

static inline uint64_t add(struct value *total, size_t at, uint64_t tally,
                           const struct schema *schema, struct arena *arena) {
  if (UNLIKELY(length_of(total) >= FEWEST_BUCKETS) && !has_at(total, at, tally_bucket(tally)))
    return put_within_limit(total, at, tally, schema_most_buckets(schema), arena);
  return put(total, at, tally, arena);
}

void histograms_add(struct value *const *totals, const uint32_t *buckets, size_t count,
                    const struct schema *schema, struct arena *arena) {
  uint64_t sought[SEARCHES_AT_ONCE];
  size_t places[SEARCHES_AT_ONCE];
  for (size_t i = 0; i < count; i++)
    sought[i] = tally_of(buckets[i], TALLY_MOST_COUNT);
  sorted_look_ahead(places, totals, sought, count, sizeof(uint64_t));
  for (size_t i = 0; i < count; i++)
    add(totals[i],
        has_at(totals[i], places[i], buckets[i]) ? places[i] : place_of(totals[i], buckets[i]),
        tally_of(buckets[i], 1), schema, arena);
}

uint64_t histogram_merge(struct value *total, struct value other, const struct schema *schema,
                         struct arena *arena) {
  struct tally_reader reader = {.histogram = other};
  uint64_t discarded = 0, tally = tally_next(&reader);
  for (size_t at = place_of(total, tally_bucket(tally)); tally; tally = tally_next(&reader)) {
    while (at < length_of(total) && tally_bucket(tallies_of(total)[at]) < tally_bucket(tally))
      at++;
    discarded += add(total, at, tally, schema, arena);
  }
  return discarded;
}

uint64_t histogram_digest(struct value histogram) {
  struct tally_reader reader = {.histogram = histogram};
  uint64_t digest = 0;
  for (uint64_t tally; (tally = tally_next(&reader));)
    digest += digest_of(tally);
  return digest;
}

uint32_t histogram_bucket_at(struct value histogram, uint64_t share) {
  struct tally_reader reader = {.histogram = histogram};
  uint64_t all = 0, tally;
  for (; (tally = tally_next(&reader)); all += tally_count(tally))
    if (tally_count(tally) == TALLY_MOST_COUNT)
      return 0;
  uint64_t rank = (uint64_t)(((uint128)all * share + WHOLE_SHARE - 1) / WHOLE_SHARE);
  reader = (struct tally_reader){.histogram = histogram};
  while (tally_count(tally = tally_next(&reader)) < rank)
    rank -= tally_count(tally);
  return tally_bucket(tally);
}
