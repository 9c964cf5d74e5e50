/* Seeded choices for property tests. */
#ifndef ASK_TESTS_CLI_DRAW_H
#define ASK_TESTS_CLI_DRAW_H

#include <stdlib.h>

struct dice {
  unsigned short state[3];
};

static inline struct dice dice_of(unsigned seed) {
  return (struct dice){{0x330E, (unsigned short)seed, (unsigned short)(seed >> 16)}};
}

static inline size_t draw_below(struct dice *dice, size_t bound) {
  return (size_t)(erand48(dice->state) * (double)bound);
}

#define DRAW_FROM(dice, array) (array)[draw_below(dice, sizeof(array) / sizeof *(array))]

#endif
