/* Seeded choices, the same on every machine: SplitMix64. */
#ifndef ASK_TESTS_RANDOM_H
#define ASK_TESTS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

struct random {
  uint64_t state;
};

static inline uint64_t random_word(struct random *random) {
  uint64_t x = random->state += 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

static inline uint64_t random_below(struct random *random, uint64_t bound) {
  return (uint64_t)((__uint128_t)random_word(random) * bound >> 64);
}

static inline bool random_percent(struct random *random, unsigned percent) {
  return random_below(random, 100) < percent;
}

/* Below the bound, with every order of magnitude about as likely: close to Zipf's law. */
static inline uint64_t random_skewed(struct random *random, uint64_t bound) {
  uint64_t bits = random_below(random, 65 - (uint64_t)__builtin_clzll(bound));
  return random_below(random, UINT64_C(1) << bits) % bound;
}

#define RANDOM_FROM(random, array) (array)[random_below(random, sizeof(array) / sizeof *(array))]

#endif
