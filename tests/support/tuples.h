/* Seeded streams of tuples, and an oracle that shares no code with libask: it sorts and adds in 128
 * bits. */
#ifndef ASK_TESTS_TUPLES_H
#define ASK_TESTS_TUPLES_H

#include "support/random.h"

#include <ask/ask.h>

struct tuples {
  size_t count, capacity, keys_capacity;
  uint8_t *keys;
  uint32_t *offsets;
  int64_t *values;
};

enum value_range {
  VALUES_SMALL,
  VALUES_NEAR_32_BITS, /* Fit a row, and overflow a 32-bit cell within a few additions. */
  VALUES_EDGES,        /* Of 32 and 64 bits too; those of 64 come with their opposites. */
  VALUE_RANGES
};

struct stream_shape {
  uint64_t key_seed; /* Streams that share it share their keys. */
  size_t distinct_keys;
  size_t longest_key;
  enum value_range values;
};

void tuples_add(struct tuples *tuples, const void *key, size_t size, int64_t value);
void tuples_add_batch(struct tuples *tuples, const ask_batch *batch);
void tuples_draw(struct tuples *tuples, struct random *random, const struct stream_shape *shape,
                 size_t count);
ask_batch tuples_slice(const struct tuples *tuples, size_t first, size_t count);
void tuples_free(struct tuples *tuples);

static inline ask_batch tuples_batch(const struct tuples *tuples) {
  return tuples_slice(tuples, 0, tuples->count);
}

/* Appends one total for each key, in the order of the keys. Returns false if one does not fit. */
bool oracle_totals(struct tuples *totals, const struct tuples *input, ask_op op);
/* NULL if `result` is what the oracle makes of `input`, in any order; else what differs. */
const char *oracle_check(const struct tuples *result, const struct tuples *input, ask_op op);

#endif
