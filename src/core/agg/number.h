/* Exact arithmetic on values. Nothing here rounds, so no result depends on the order of its terms.
 */
#ifndef ASK_AGG_NUMBER_H
#define ASK_AGG_NUMBER_H

#include "core/base/arena.h"
#include "core/wire/value.h"

enum { MOST_POWER_OF_TEN = 38 };
extern const uint128 powers_of_ten[MOST_POWER_OF_TEN + 1];

/* Room for the limbs of any number. */
struct limbs {
  uint8_t bytes[MOST_LIMBS * sizeof(int64_t)];
};

struct value value_of_double(double number);
/* mantissa * 10^exponent. It lies in `room` if it is long. */
struct value value_of_decimal(int128 mantissa, int exponent, struct limbs *room);
/* A finite number as a long one in `room`, whose limbs all have one sign. */
struct value value_in_limbs(struct value number, struct limbs *room);

/* `to` keeps any bytes in the arena. */
void value_copy(struct value *to, struct value from, struct arena *arena);
/* Opens a gap in a value's own bytes, or in a null's. Returns false without memory. */
bool value_insert(struct value *value, size_t at, size_t size, struct arena *arena);

/* These skip nulls. `total` keeps any bytes in the arena. */
void value_add(struct value *total, struct value term, struct arena *arena);
/* Keeps the greater if `sign` is 1, and the lesser if it is -1. */
void value_keep_extreme(struct value *total, struct value rival, int sign, struct arena *arena);

/* Adds high * 2^64 + low to the bits of a short number, unless it would overflow. Given halves, GCC
 * keeps them in registers. */
static inline bool value_add_bits(struct value *total, uint64_t low, int64_t high) {
  int64_t carry = __builtin_add_overflow(total->low, low, &low);
  if (UNLIKELY(__builtin_add_overflow(total->high, high + carry, &high)))
    return false;
  total->low = low;
  total->high = high;
  return true;
}

#endif
