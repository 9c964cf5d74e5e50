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

/* The first bucket's second way never has a key. Its total is the spare one, which nothing reads.
 */
static inline bool is_full(const struct bucket *buckets, size_t at) {
  return !short_key_blank(buckets[at].keys[0]) && (!short_key_blank(buckets[at].keys[1]) || !at);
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
      struct bucket *to = &buckets[home ^ is_full(buckets, home)];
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

enum { WAY_0 = offsetof(struct bucket, totals[0]), WAY_1 = offsetof(struct bucket, totals[1]) };

/* The place in the bucket of the key's total, or 0. Which way holds it is a coin toss, so that must
 * not be a branch. */
static inline size_t place_of(const struct bucket *bucket, const struct short_key *key) {
  size_t way = short_key_equal(bucket->keys[1], *key);
  return short_key_equal(bucket->keys[way], *key) ? WAY_0 + way * (WAY_1 - WAY_0) : 0;
}

SPECIALISED bool add_at(struct bucket *bucket, size_t place, int64_t value, ask_op op) {
  struct total *total = (struct total *)((uint8_t *)bucket + place);
  total->uses++;
  return op_apply(op, &total->value, value);
}

/* In a crowded cache, the second look would only cost another miss. */
static inline bool tries_neighbours(const struct combiner *combiner) {
  return combiner->occupied < combiner_entries(combiner) / 2;
}

/* For a key that is not at home, or whose sum would overflow. Returns the new end of `out`. */
SPECIALISED struct short_tuple *admit(struct combiner *combiner, const struct short_key *key,
                                      uint32_t hash, int64_t value, size_t place,
                                      struct short_tuple *out, ask_op op) {
  size_t home = hash >> combiner->shift;
  struct bucket *buckets = combiner->buckets.at, *bucket = &buckets[home];
  if (!place && tries_neighbours(combiner) && is_full(buckets, home)) {
    struct bucket *neighbour = &buckets[home ^ 1];
    place = place_of(neighbour, key);
    if (place && add_at(neighbour, place, value, op))
      return out;
    bucket = is_full(buckets, home ^ 1) ? bucket : neighbour;
  }
  if (place) {
    MARK("sender: combiner would overflow");
    *out = (struct short_tuple){*key, value};
    return out + 1;
  }
  struct total *totals = bucket->totals;
  size_t way = (totals[1].uses < totals[0].uses) & (bucket != buckets);
  bool was_blank = short_key_blank(bucket->keys[way]);
  *out = (struct short_tuple){bucket->keys[way], totals[way].value};
  combiner->occupied += was_blank;
  /* The survivor ages, so that a key that has gone cold leaves in the end. */
  totals[!way].uses -= (totals[!way].uses + 6) / 8;
  bucket->keys[way] = *key;
  totals[way] = (struct total){value, 1, hash};
  return out + !was_blank;
}

#if defined(__SSE2__)
/* 16 bits for each quarter of the bucket's two keys. */
static inline __m128i compare(const uint8_t *bucket, const struct short_key *key) {
  const __m128i *held = (const __m128i *)bucket, sought = _mm_loadu_si128((const __m128i *)key);
  return _mm_packs_epi32(_mm_cmpeq_epi32(held[0], sought), _mm_cmpeq_epi32(held[1], sought));
}
#endif

/* Finds the totals of four keys, as offsets among all buckets. A key that misses gets the spare
 * total, and a bit in the result. */
static inline unsigned find_four(const uint8_t *buckets, const uint32_t *homes,
                                 const struct short_key *keys, uint32_t *places) {
#if defined(__SSE2__)
  __m128i pairs[2];
  for (size_t i = 0; i < 4; i += 2)
    pairs[i / 2] = _mm_cmpeq_epi32(_mm_packs_epi16(compare(buckets + homes[i], &keys[i]),
                                                   compare(buckets + homes[i + 1], &keys[i + 1])),
                                   _mm_set1_epi32(-1));
  __m128i ways = _mm_packs_epi32(pairs[0], pairs[1]); /* 16 bits for each way of each key. */
  __m128i misses = _mm_cmpeq_epi32(ways, _mm_setzero_si128());
  __m128i within =
      _mm_xor_si128(_mm_and_si128(ways, _mm_set1_epi32(WAY_0 ^ WAY_1)), _mm_set1_epi32(WAY_1));
  _mm_storeu_si128(
      (__m128i *)places,
      _mm_or_si128(_mm_andnot_si128(misses, _mm_loadu_si128((const __m128i *)homes)), within));
  return (unsigned)_mm_movemask_ps(_mm_castsi128_ps(misses));
#else
  unsigned misses = 0;
  for (size_t i = 0; i < 4; i++) {
    size_t place = place_of((const struct bucket *)(buckets + homes[i]), &keys[i]);
    places[i] = place ? homes[i] + (uint32_t)place : WAY_1;
    misses |= (unsigned)!place << i;
  }
  return misses;
#endif
}

/* These two loops bound most jobs. Finding all places first keeps each lookup from waiting for the
 * last one's store. They do not look for blank keys: one may add to a blank way, whose total
 * nothing reads. Returns a bit for each key that is left, which those past a multiple of 4 are. */
SPECIALISED uint64_t add_hits(uint8_t *buckets, const uint32_t *homes, const struct short_key *keys,
                              const int64_t *values, size_t count, ask_op op) {
  uint32_t places[KEYS_A_PASS];
  size_t end = count / 4 * 4;
  uint64_t left = count > end ? ((UINT64_C(1) << (count - end)) - 1) << end : 0;
  for (size_t i = 0; i < end; i += 4) {
    for (size_t ahead = 0; ahead < 4; ahead++)
      __builtin_prefetch(buckets + homes[i + COMBINER_LOOKAHEAD + ahead], 1);
    left |= (uint64_t)find_four(buckets, homes + i, keys + i, places + i) << i;
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < end; i++) {
    struct total *total = (struct total *)(buckets + places[i]);
    total->uses++;
    if (UNLIKELY(!op_apply(op, &total->value, values[i])))
      left |= UINT64_C(1) << i;
  }
  return left;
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
  uint16_t missed[COMBINER_BATCH];
  size_t miss_count = 0;
  uint32_t to_neighbour = tries_neighbours(combiner) ? sizeof(struct bucket) : 0;
  for (size_t first = 0; first < count; first += KEYS_A_PASS) {
    uint64_t left = add_hits(buckets, homes + first, keys + first, values + first,
                             MIN(count - first, KEYS_A_PASS), op);
    for (; left; left &= left - 1) {
      size_t i = missed[miss_count++] = (uint16_t)(first + (size_t)__builtin_ctzll(left));
      __builtin_prefetch(buckets + (homes[i] ^ to_neighbour), 1);
    }
  }
  struct short_tuple *out = passed;
  /* An earlier miss may have brought the key in. */
  for (const uint16_t *miss = missed; miss < missed + miss_count; miss++) {
    size_t i = *miss;
    struct bucket *bucket = (struct bucket *)(buckets + homes[i]);
    size_t place = place_of(bucket, &keys[i]);
    if ((!place || !add_at(bucket, place, values[i], op)) && !short_key_blank(keys[i]))
      out = admit(combiner, &keys[i], hashes[i], values[i], place, out, op);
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
