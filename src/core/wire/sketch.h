/* The words of approximate aggregates. A histogram counts numbers by bucket, for percentiles. A
 * distinct count has a mark for each value, until it turns into HyperLogLog's registers.
 *
 * In a record, a sketch is a little-endian size (2), which is 0 for null, and that many bytes:
 *  - For a histogram, each bucket in rising order: its number less that of the one before, and its
 *    count, both in LEB128. columns/buckets.c says which numbers a bucket takes.
 *  - For a distinct count, its little-endian marks, or its registers if the size is REGISTERS. The
 *    top REGISTER_BITS of a hash pick a register, which keeps the highest rank of the rest. */
#ifndef ASK_WIRE_SKETCH_H
#define ASK_WIRE_SKETCH_H

#include "core/wire/schema.h"
#include "core/wire/value.h"

/* Buckets are numbered in the order of their values, and those of negatives mirror the others. */
enum {
  STEPS_A_DECADE = 175,
  LOWEST_DECADE = -MOST_DECIMAL_EXPONENT,
  DECADES = 840,
  /* These three are distances from BUCKET_ZERO. */
  REACH_OF_FOLDED = 1, /* For what lay in the buckets that there was no room for. */
  REACH_OF_FIRST_STEP = 2,
  REACH_OF_INFINITY = REACH_OF_FIRST_STEP + DECADES * STEPS_A_DECADE,
  BUCKET_ZERO = 1 + REACH_OF_INFINITY,
  BUCKET_NAN = BUCKET_ZERO + REACH_OF_INFINITY + 1,

  BUCKETS_NEAR_ZERO = 3, /* Zero and the two folded ones, which no limit counts. */
  FEWEST_BUCKETS = 4 * STEPS_A_DECADE,
  /* A packed bucket takes at most 8 bytes, but for one more after each gap of 2^14. */
  PACKING_EXCESS = BUCKET_NAN >> 14,
  TALLY_COUNT_BITS = 42,
};

/* A count that has reached this stays there. */
#define TALLY_MOST_COUNT ((UINT64_C(1) << TALLY_COUNT_BITS) - 1)

/* A tally is a bucket above its count. FORM_TALLIES has them in rising order, with 8 bytes each. */
static inline uint64_t tally_of(uint32_t bucket, uint64_t count) {
  return (uint64_t)bucket << TALLY_COUNT_BITS | count;
}

static inline uint32_t tally_bucket(uint64_t tally) {
  return (uint32_t)(tally >> TALLY_COUNT_BITS);
}

static inline uint64_t tally_count(uint64_t tally) {
  return tally & TALLY_MOST_COUNT;
}

/* Goes through a histogram of either form, or through a null. */
struct tally_reader {
  struct value histogram;
  size_t at;
  uint32_t bucket;
};

/* Returns 0 after the last, or at one that is malformed. */
uint64_t tally_next(struct tally_reader *reader);

/* A mark has 4 bytes: a hash's first 26 bits, above the rank of the rest, which is the place of its
 * first 1. FORM_MARKS has them in rising order. FORM_REGISTERS has a rank in each byte. */
enum {
  MARK_RANK_BITS = 6,
  MARK_PREFIX_BITS = 32 - MARK_RANK_BITS,
  MOST_MARK_RANK = 65 - MARK_PREFIX_BITS,
  REGISTER_BITS = 12,
  REGISTERS = 1 << REGISTER_BITS,
  MOST_REGISTER_RANK = 65 - REGISTER_BITS,
  MOST_MARKS = REGISTERS / sizeof(uint32_t) - 1,
};

static inline unsigned mark_rank(uint32_t mark) {
  return mark % (1 << MARK_RANK_BITS);
}

/* How many buckets each histogram may have, so that any record fits a block. */
size_t schema_most_buckets(const struct schema *schema);
/* Whether its sketches have room, and none is the first word, whose operator a lease names. */
bool schema_suits_sketches(const struct schema *schema);

/* These are for wide_record.c. A sketch takes at most 2 + PACKING_EXCESS bytes beside its size. */
uint8_t *sketch_write(uint8_t *out, struct value sketch);
const uint8_t *sketch_read(const uint8_t *in, const uint8_t *end, ask_op op, struct value *sketch);

#endif
