/* Seeded random numbers for the generators. */
#ifndef ASK_BENCH_DRAWS_H
#define ASK_BENCH_DRAWS_H

#include <math.h>
#include <stdint.h>
#include <xxhash.h>

typedef struct dice {
  uint64_t seed;
  uint64_t draws;
} dice;

static inline uint64_t hash_number(uint64_t number, uint64_t seed) {
  return XXH3_64bits_withSeed(&number, sizeof number, seed);
}

static inline uint64_t draw(dice *d) {
  return hash_number(d->draws++, ~d->seed);
}

static inline double draw_fraction(dice *d) {
  return (double)(draw(d) >> 11) * 0x1p-53;
}

/* Rank 0 is the hottest. Flooring a log-uniform number gives k the weight ln(1 + 1/k), which
 * rejection corrects to exactly 1/k. */
static inline uint64_t draw_zipf_rank(dice *d, uint64_t keys) {
  for (;;) {
    double k = floor(pow((double)(keys + 1), draw_fraction(d)));
    if (k <= (double)keys && draw_fraction(d) * k * log1p(1 / k) <= M_LN2)
      return (uint64_t)k - 1;
  }
}

#endif
