#include "core/columns/buckets.h"

#include "core/columns/convert.h"
#include "core/wire/sketch.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* A decade goes from 1 to 2.5 in steps of 0.02, on to 5 in steps of 0.05, and on in steps of 0.1.
 * These two count thousandths, and the first rounds to the nearest step. */
static inline uint32_t step_of(uint32_t lead) {
  uint32_t fine = 5 * (lead - 990), middling = 2 * (lead + 1275), coarse = lead + 7550;
  return MIN(MIN(fine, middling), coarse) / 100;
}

static inline int lead_of(int step) {
  return MAX(MAX(20 * step + 1000, 50 * step - 1250), 100 * step - 7500);
}

/* Of size * 10^exponent, where the size has at most 19 digits. */
static inline uint32_t reach_of(uint64_t size, int exponent) {
  int digits = (64 - __builtin_clzll(size | 1)) * 1233 >> 12;
  digits += size >= (uint64_t)powers_of_ten[digits];
  uint64_t lead = size * (uint64_t)powers_of_ten[19 - digits] / 1000000000000000;
  uint32_t decade = (uint32_t)(exponent + digits - 1 - LOWEST_DECADE);
  return size ? REACH_OF_FIRST_STEP + decade * STEPS_A_DECADE + step_of((uint32_t)lead) : 0;
}

static inline uint32_t bucket_at(uint32_t reach, bool is_negative) {
  return BUCKET_ZERO + (is_negative ? -reach : reach);
}

static inline uint32_t bucket_of_number(const ask_number *number) {
  if (UNLIKELY(number->kind))
    return number->kind == ASK_NUMBER_INFINITE ? bucket_at(REACH_OF_INFINITY, number->high < 0)
                                               : BUCKET_NAN;
  uint128 size = magnitude128(number_mantissa(number));
  int exponent = number->exponent;
  for (; UNLIKELY(size >= powers_of_ten[19]); exponent += 15)
    size /= powers_of_ten[15];
  return bucket_at(reach_of((uint64_t)size, exponent), number->high < 0);
}

/* The powers of two that doubles have, as nine digits times a power of ten. */
enum { LOWEST_POWER = -1074, POWERS = 1024 - LOWEST_POWER };
static struct power {
  uint32_t digits;
  int32_t exponent;
} powers_of_two[POWERS];

static void list_powers_of_two(void) {
  for (int direction = -1; direction <= 1; direction += 2) {
    uint64_t digits = DECIMAL_LIMB / 10;
    for (int i = -LOWEST_POWER, exponent = -8; i >= 0 && i < POWERS; i += direction) {
      powers_of_two[i] = (struct power){(uint32_t)(digits / 1000000000), exponent};
      digits *= direction > 0 ? 2 : 5;
      exponent += (digits >= DECIMAL_LIMB) - (direction < 0);
      digits /= digits >= DECIMAL_LIMB ? 10 : 1;
    }
  }
}

/* It errs upwards by less than a millionth, so 10.1 falls where the decimal does. */
static inline uint32_t bucket_of_double(uint64_t bits) {
  const uint64_t size = bits & INT64_MAX, infinity = UINT64_C(0x7FF) << 52;
  if (UNLIKELY(size - 1 >= infinity - 1))
    return size > infinity ? BUCKET_NAN : bucket_at(size ? REACH_OF_INFINITY : 0, bits >> 63);
  unsigned biased = (unsigned)(size >> 52), zeros = biased ? 11 : (unsigned)__builtin_clzll(size);
  struct power power = powers_of_two[MAX(biased, 1) + 62 - zeros];
  uint64_t fraction = (size << zeros | UINT64_C(1) << 63) >> 32;
  return bucket_at(reach_of((fraction * power.digits >> 31) + 8, power.exponent), bits >> 63);
}

void buckets_of_vector(uint32_t *restrict buckets, const struct vector *vector) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (vector->form == VECTOR_INTEGERS) {
    for (size_t i = 0; i < vector->count; i++)
      buckets[i] = bucket_at(reach_of(magnitude(vector->integers[i]), vector->exponent),
                             vector->integers[i] < 0);
  } else if (vector->form == VECTOR_DOUBLES) {
    pthread_once(&once, list_powers_of_two);
    for (size_t i = 0; i < vector->count; i++)
      buckets[i] = bucket_of_double(load64(&vector->doubles[i]));
  } else {
    for (size_t i = 0; i < vector->count; i++)
      buckets[i] = bucket_of_number(&vector->numbers[i]);
  }
}

bool bucket_number(uint32_t bucket, double *number) {
  int reach = abs((int)bucket - BUCKET_ZERO), steps = reach - REACH_OF_FIRST_STEP;
  if (!bucket || reach == REACH_OF_FOLDED)
    return false;
  double size = !reach ? 0 : bucket == BUCKET_NAN ? NAN : INFINITY;
  if (reach && reach < REACH_OF_INFINITY) {
    int lead = lead_of(steps % STEPS_A_DECADE),
        exponent = LOWEST_DECADE + steps / STEPS_A_DECADE - 3;
    int zeros = MAX(MIN(exponent, 29), 0); /* A whole number takes the fast way. */
    size = value_to_double(value_of_short(lead * (int128)powers_of_ten[zeros],
                                          (unsigned)(FORM_DECIMAL + exponent - zeros)),
                           1);
    if (lead == 1800 && exponent == DBL_MAX_10_EXP - 3)
      size = DBL_MAX;
  }
  *number = bucket < BUCKET_ZERO ? -size : size;
  return true;
}
