#include "core/agg/combiner.h"

#include "core/agg/op.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

enum { WAYS = 2, KEYS_A_PASS = 64, BUCKETS_A_STEP = 2048 };

struct total {
  int64_t value;
  uint32_t uses, hash;
};

struct bucket {
  struct short_key keys[WAYS];
  struct total totals[WAYS];
};

size_t combiner_size(const struct combiner *combiner) {
  return MAX(combiner->bucket_count, combiner->resized_count) * sizeof(struct bucket);
}

size_t combiner_entries(const struct combiner *combiner) {
  return combiner->bucket_count * WAYS;
}

static inline bool is_full(const struct bucket *bucket) {
  return !short_key_blank(bucket->keys[0]) && !short_key_blank(bucket->keys[1]);
}

bool combiner_begin_resize(struct combiner *combiner, size_t size) {
  if (!pages_reserve(&combiner->resized, size))
    return false;
  combiner->resized_count = size / sizeof(struct bucket);
  return true;
}

bool combiner_resize_some(struct combiner *combiner) {
  if (!combiner->resized_count)
    return true;
  struct pages resized = combiner->resized;
  size_t bucket_count = combiner->resized_count;
  size_t end = MIN(combiner->moved + BUCKETS_A_STEP, combiner->bucket_count);
  unsigned shift = 32 - (unsigned)__builtin_ctzll(bucket_count);
  size_t bytes_for_each = bucket_count / MAX(combiner->bucket_count, 1) * sizeof(struct bucket);
  pages_touch(&resized, combiner->moved * bytes_for_each, end * bytes_for_each);
  /* The top of the hash picks the bucket, so no two old pairs meet in a new one. */
  for (size_t i = combiner->moved; i < end; i++) {
    const struct bucket *from = (struct bucket *)combiner->buckets.at + i;
    for (unsigned way = 0; way < WAYS; way++) {
      if (short_key_blank(from->keys[way]))
        continue;
      struct bucket *buckets = resized.at;
      size_t home = from->totals[way].hash >> shift;
      struct bucket *to = &buckets[home ^ is_full(&buckets[home])];
      unsigned blank = !short_key_blank(to->keys[0]);
      to->keys[blank] = from->keys[way];
      to->totals[blank] = from->totals[way];
    }
  }
  combiner->moved = end;
  if (end < combiner->bucket_count)
    return false;
  pages_move(&combiner->buckets, &combiner->resized);
  combiner->bucket_count = bucket_count;
  combiner->shift = shift;
  combiner->resized_count = combiner->moved = 0;
  return true;
}

void combiner_free(struct combiner *combiner) {
  pages_free(&combiner->buckets);
  pages_free(&combiner->resized);
  *combiner = (struct combiner){
      .op = combiner->op, .buckets = combiner->buckets, .resized = combiner->resized};
}

/* The place in the bucket of the key's total, or 0. Which way holds it is a coin toss, so that must
 * not be a branch. */
static inline size_t place_of(const struct bucket *bucket, const struct short_key *key) {
  enum { WAY_0 = offsetof(struct bucket, totals[0]), WAY_1 = offsetof(struct bucket, totals[1]) };
#if defined(__SSE2__)
  /* By a bit for each equal quarter of the two keys. */
#define AFTER(high) [(high) << 4 | 0xF] = WAY_0
  static const uint8_t places[256] = {AFTER(0),  AFTER(1),  AFTER(2),  AFTER(3),
                                      AFTER(4),  AFTER(5),  AFTER(6),  AFTER(7),
                                      AFTER(8),  AFTER(9),  AFTER(10), AFTER(11),
                                      AFTER(12), AFTER(13), AFTER(14), [0xF0 ... 0xFF] = WAY_1};
  const __m128i *held = (const __m128i *)bucket->keys,
                sought = _mm_loadu_si128((const __m128i *)key);
  __m128i equal =
      _mm_packs_epi32(_mm_cmpeq_epi32(held[0], sought), _mm_cmpeq_epi32(held[1], sought));
  return places[(unsigned)_mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128()))];
#else
  size_t way = short_key_equal(bucket->keys[1], *key);
  return short_key_equal(bucket->keys[way], *key) ? WAY_0 + way * (WAY_1 - WAY_0) : 0;
#endif
}

SPECIALISED bool add_at(struct bucket *bucket, size_t place, int64_t value, ask_op op) {
  struct total *total = (struct total *)((uint8_t *)bucket + place);
  total->uses++;
  return op_apply(op, &total->value, value);
}

/* For a key that is not at home, or whose sum would overflow. Returns the new end of `out`. */
SPECIALISED struct short_tuple *admit(struct combiner *combiner, const struct short_key *key,
                                      uint32_t hash, int64_t value, size_t place,
                                      struct short_tuple *out, ask_op op) {
  struct bucket *buckets = combiner->buckets.at, *bucket = &buckets[hash >> combiner->shift];
  /* In a crowded cache, the second look would only cost another miss. */
  if (!place && combiner->occupied < combiner_entries(combiner) / 2 && is_full(bucket)) {
    struct bucket *neighbour = &buckets[hash >> combiner->shift ^ 1];
    place = place_of(neighbour, key);
    if (place && add_at(neighbour, place, value, op))
      return out;
    bucket = is_full(neighbour) ? bucket : neighbour;
  }
  if (place) {
    MARK("sender: combiner would overflow");
    *out = (struct short_tuple){*key, value};
    return out + 1;
  }
  struct total *totals = bucket->totals;
  size_t way = totals[1].uses < totals[0].uses;
  bool was_blank = short_key_blank(bucket->keys[way]);
  *out = (struct short_tuple){bucket->keys[way], totals[way].value};
  combiner->occupied += was_blank;
  /* The survivor ages, so that a key that has gone cold leaves in the end. */
  totals[!way].uses -= (totals[!way].uses + 6) / 8;
  bucket->keys[way] = *key;
  totals[way] = (struct total){value, 1, hash};
  return out + !was_blank;
}

/* These two loops bound most jobs. Finding all places first keeps each lookup from waiting for the
 * last one's store, and a miss adds to a spare total, so that it is no branch. Nor do they look for
 * blank keys: one may add to a blank way, whose total nothing reads. Returns the number of misses.
 */
SPECIALISED size_t add_hits(uint8_t *buckets, const uint32_t *homes, const struct short_key *keys,
                            const int64_t *values, size_t count, uint8_t *misses, ask_op op) {
  uint32_t places[KEYS_A_PASS];
  for (size_t i = 0; i < count; i++) {
    __builtin_prefetch(buckets + homes[i + COMBINER_LOOKAHEAD], 1);
    places[i] = homes[i] + (uint32_t)place_of((struct bucket *)(buckets + homes[i]), &keys[i]);
  }
  struct total spare = {0};
  size_t missed = 0;
  for (size_t i = 0; i < count; i++) {
    bool is_miss = places[i] % sizeof(struct bucket) == 0;
    struct total *total = __builtin_expect_with_probability(is_miss, 1, 0.5)
                              ? &spare
                              : (struct total *)(buckets + places[i]);
    misses[missed] = (uint8_t)i;
    missed += is_miss;
    total->uses++;
    if (UNLIKELY(!op_apply(op, &total->value, values[i])))
      missed += !is_miss;
  }
  return missed;
}

SPECIALISED size_t add(struct combiner *combiner, const struct short_key *keys,
                       const uint32_t *hashes, const int64_t *values, size_t count,
                       struct short_tuple *passed, ask_op op) {
  uint8_t *buckets = combiner->buckets.at;
  uint32_t homes[COMBINER_BATCH + COMBINER_LOOKAHEAD];
  unsigned shift = combiner->shift;
  if (count > COMBINER_BATCH)
    __builtin_unreachable();
  for (size_t i = 0; i < count + COMBINER_LOOKAHEAD; i++)
    homes[i] = (hashes[i] >> shift) * (uint32_t)sizeof(struct bucket);
  for (size_t i = 0; i < MIN(count, COMBINER_LOOKAHEAD); i++)
    __builtin_prefetch(buckets + homes[i], 1);
  struct short_tuple *out = passed;
  for (size_t first = 0; first < count; first += KEYS_A_PASS) {
    uint8_t misses[KEYS_A_PASS];
    size_t missed = add_hits(buckets, homes + first, keys + first, values + first,
                             MIN(count - first, KEYS_A_PASS), misses, op);
    /* An earlier miss may have brought the key in. */
    for (const uint8_t *miss = misses; miss < misses + missed; miss++) {
      size_t i = first + *miss;
      struct bucket *bucket = (struct bucket *)(buckets + homes[i]);
      size_t place = place_of(bucket, &keys[i]);
      if ((!place || !add_at(bucket, place, values[i], op)) && !short_key_blank(keys[i]))
        out = admit(combiner, &keys[i], hashes[i], values[i], place, out, op);
    }
  }
  return (size_t)(out - passed);
}

size_t combiner_add(struct combiner *combiner, const struct short_key *keys, const uint32_t *hashes,
                    const int64_t *values, size_t count, struct short_tuple *passed) {
  switch (combiner->op) {
  case ASK_OP_MIN:
    return add(combiner, keys, hashes, values, count, passed, ASK_OP_MIN);
  case ASK_OP_MAX:
    return add(combiner, keys, hashes, values, count, passed, ASK_OP_MAX);
  default:
    return add(combiner, keys, hashes, values, count, passed, ASK_OP_SUM);
  }
}

size_t combiner_flush(struct combiner *combiner, struct short_tuple *passed, size_t capacity) {
  size_t count = 0;
  for (; combiner->flushed < combiner->bucket_count && count + WAYS <= capacity;
       combiner->flushed++) {
    const struct bucket *bucket = (struct bucket *)combiner->buckets.at + combiner->flushed;
    for (unsigned way = 0; way < WAYS; way++) {
      passed[count] = (struct short_tuple){bucket->keys[way], bucket->totals[way].value};
      count += !short_key_blank(bucket->keys[way]);
    }
  }
  return count;
}
