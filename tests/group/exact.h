/* Sums of doubles with no rounding at all, as one long integer. */
#ifndef ASK_TESTS_GROUP_EXACT_H
#define ASK_TESTS_GROUP_EXACT_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LOWEST_POWER = -1216, DIGIT_BITS = 32, DIGITS = 72 };

struct exact {
  __int128_t digits[DIGITS]; /* Carries wait until the end. */
};

/* Adds value * times * 2^shift. */
static inline void exact_add(struct exact *sum, double value, int times, int shift) {
  int power;
  int64_t whole = (int64_t)ldexp(frexp(value, &power), 53);
  int place = power - 53 + shift - LOWEST_POWER;
  sum->digits[place / DIGIT_BITS] += (__int128_t)whole * times * (INT64_C(1) << place % DIGIT_BITS);
}

static inline bool exact_is_negative(const struct exact *sum) {
  __int128_t carry = 0;
  for (size_t i = 0; i < DIGITS; i++)
    carry = (carry + sum->digits[i]) >> DIGIT_BITS;
  return carry < 0;
}

#endif
