#include "core/group/rank/calls/fixed_point.h"

#include "core/group/pool/kernel.h"

#include <float.h>
#include <math.h>

enum {
  BLOCK = ASK_FIXED_POINT_BLOCK,
  FRACTION_BITS = DBL_MANT_DIG - 1,
  /* A survey's exponent is the length in bits of a magnitude, in units of the smallest double. */
  UNIT_EXPONENT = DBL_MIN_EXP - DBL_MANT_DIG,
  LARGEST_EXPONENT = DBL_MAX_EXP - UNIT_EXPONENT,
};

/* The halves of an element's second word. A NaN counts in both. */
#define ABOVE_ALL 1U
#define BELOW_ALL (1U << 16)
_Static_assert(ASK_MAX_RANKS < BELOW_ALL, "a count of infinities fits its half");

static struct kernel kernel_of(const struct fixed_point *format) {
  struct kernel kernel;
  kernel_find(&kernel, operation_of(format->type, ASK_REDUCE_SUM), (struct user_kernels){0});
  return kernel;
}

static void load(const struct kernel *kernel, double *values, const uint8_t *array, uint64_t first,
                 size_t count) {
  float singles[BLOCK];
  bool is_double = kernel->size == sizeof(double);
  kernel_load(kernel, is_double ? (void *)values : singles, array + first * kernel->size, count);
  for (size_t i = 0; !is_double && i < count; i++)
    values[i] = singles[i];
}

static void store(const struct kernel *kernel, uint8_t *array, double *values, uint64_t first,
                  size_t count) {
  float singles[BLOCK];
  bool is_double = kernel->size == sizeof(double);
  for (size_t i = 0; !is_double && i < count; i++)
    singles[i] = (float)values[i];
  kernel_store(kernel, array + first * kernel->size, is_double ? (void *)values : singles, count,
               1);
}

static int bit_length(uint64_t number) {
  return number ? 64 - __builtin_clzll(number) : 0;
}

static uint16_t exponent_of(uint64_t bits) {
  uint64_t field = bits >> FRACTION_BITS;
  return (uint16_t)(field ? field + FRACTION_BITS : (uint64_t)bit_length(bits));
}

static size_t left_in_block(uint64_t first, uint64_t count) {
  return MIN(BLOCK - first % BLOCK, count);
}

void fixed_point_survey(const struct fixed_point *format, const uint8_t *array) {
  struct kernel kernel = kernel_of(format);
  double values[BLOCK];
  for (uint64_t first = 0; first < format->count; first += BLOCK) {
    size_t count = left_in_block(first, format->count - first);
    uint64_t largest = 0;
    load(&kernel, values, array, first, count);
    for (size_t i = 0; i < count; i++) {
      if (isfinite(values[i]))
        largest = MAX(largest, load64(&values[i]) & INT64_MAX);
      else
        format->survey[0] = true;
    }
    format->survey[1 + first / BLOCK] = exponent_of(largest);
  }
}

/* A block's integers count steps of 2 to this power. With fewer than 2^h ranks, each has 31 - h
 * bits, so even if all round up to 2^(31 - h) their sum is below 2^31. */
static int step_of(const struct fixed_point *format, uint64_t element) {
  int exponent = MIN(format->survey[1 + element / BLOCK], LARGEST_EXPONENT) + UNIT_EXPONENT;
  return exponent - (31 - bit_length(format->ranks));
}

static double power_of_two(int exponent) {
  double power;
  store64(&power, (uint64_t)(exponent + DBL_MAX_EXP - 1) << FRACTION_BITS);
  return power;
}

/* In two steps, since the factor itself may be beyond a double's range. */
static void scale(double *values, size_t count, int exponent) {
  double first = power_of_two(exponent / 2), second = power_of_two(exponent - exponent / 2);
  for (size_t i = 0; i < count; i++)
    values[i] = values[i] * first * second;
}

static void take_out_infinities(double *values, uint8_t *counts, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double value = values[i];
    store32(counts + 4 * i,
            (value <= DBL_MAX ? 0 : ABOVE_ALL) | (value >= -DBL_MAX ? 0 : BELOW_ALL));
    values[i] = isfinite(value) ? value : 0;
  }
}

static void put_in_infinities(double *values, const uint8_t *counts, size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint32_t above = load32(counts + 4 * i) % BELOW_ALL, below = load32(counts + 4 * i) / BELOW_ALL;
    if (above || below)
      values[i] = !below ? INFINITY : !above ? -INFINITY : NAN;
  }
}

void fixed_point_encode(const struct fixed_point *format, uint8_t *words, const uint8_t *array,
                        uint64_t first, size_t count) {
  struct kernel kernel = kernel_of(format);
  double values[BLOCK];
  for (size_t at = 0, run; at < count; at += run) {
    run = left_in_block(first + at, count - at);
    load(&kernel, values, array, first + at, run);
    if (format->survey[0])
      take_out_infinities(values, words + 4 * (count + at), run);
    scale(values, run, -step_of(format, first + at));
    for (size_t i = 0; i < run; i++) {
      /* Here a double's last place is 1, so the addition rounds, and the low bits are the integer.
       */
      double rounded = values[i] + 0x1.8p52;
      store32(words + 4 * (at + i), (uint32_t)load64(&rounded));
    }
  }
}

void fixed_point_decode(const struct fixed_point *format, uint8_t *array, const uint8_t *words,
                        uint64_t first, size_t count) {
  struct kernel kernel = kernel_of(format);
  double values[BLOCK], divisor = format->divisor;
  for (size_t at = 0, run; at < count; at += run) {
    run = left_in_block(first + at, count - at);
    for (size_t i = 0; i < run; i++)
      values[i] = (int32_t)load32(words + 4 * (at + i)) / divisor;
    scale(values, run, step_of(format, first + at));
    if (format->survey[0])
      put_in_infinities(values, words + 4 * (count + at), run);
    store(&kernel, array, values, first + at, run);
  }
}
