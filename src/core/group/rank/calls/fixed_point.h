/* Floats as 32-bit integers whose sums cannot wrap. Each block of elements has a scale, from the
 * largest finite magnitude that any rank has in it. Blocks are cut without regard to frames, so the
 * result is the same on every path and backend.
 *
 * The error bound: take 2^e and 2^h as the least powers of two above that magnitude M and the
 * number of ranks N. Each rank rounds to steps of 2^(e+h-31), which is at most N * M / 2^29. So N
 * ranks, each off by at most half a step, are off by at most N * N * M / 2^30 in all. */
#ifndef ASK_GROUP_RANK_CALLS_FIXED_POINT_H
#define ASK_GROUP_RANK_CALLS_FIXED_POINT_H

#include "core/base/base.h"

#include <ask/allreduce.h>

struct fixed_point {
  ask_type type;
  uint32_t ranks, divisor;
  uint64_t count;
  /* Whether an element is not finite, and then each block's exponent. The ranks take the maximum of
   * each before they encode. */
  uint16_t *survey;
};

static inline uint64_t fixed_point_survey_count(uint64_t count) {
  return 1 + howmany(count, ASK_FIXED_POINT_BLOCK);
}

/* If any element is not finite, each has a second word, which counts infinities by their sign. */
static inline size_t fixed_point_words(const struct fixed_point *format) {
  return format->survey[0] ? 2 : 1;
}

/* Fills the survey, which is zeroed, from this rank's array. */
void fixed_point_survey(const struct fixed_point *format, const uint8_t *array);
/* Between words, and `count` elements of the array from `first` on. */
void fixed_point_encode(const struct fixed_point *format, uint8_t *words, const uint8_t *array,
                        uint64_t first, size_t count);
void fixed_point_decode(const struct fixed_point *format, uint8_t *array, const uint8_t *words,
                        uint64_t first, size_t count);

#endif
