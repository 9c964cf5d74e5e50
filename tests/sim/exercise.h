/* A collective with the inputs of all ranks, and the check of each rank's result. */
#ifndef ASK_SIM_EXERCISE_H
#define ASK_SIM_EXERCISE_H

#include "core/group/rank/calls/call.h"
#include "support/random.h"

/* The first result is checked against the oracle, and the others must have the same bits. */
struct exercise {
  ask_call_options options; /* Without buffers. */
  uint32_t ranks;
  bool is_in_place;
  bool is_rounded; /* The values were replaced by some that the oracle cannot judge. */

  enum { SIZES_THAT_FIT, ANY_SIZES } sizes;
  bool may_overflow, overflows;
  uint64_t overflow_index; /* The lowest. */
  size_t element_size, places;
  uint64_t *indices; /* Of the places, if sparse. */
  bool *is_given;    /* These two by rank, and then by place. */
  uint8_t *values;
  uint8_t *agreed;
};

/* One rank's call. */
struct attempt {
  struct call call;
  struct exercise *exercise;
  uint32_t rank;
  uint8_t *in, *out;
  uint64_t *indices;
};

/* One kernel, "compose", which does not commute. */
struct user_kernels exercise_kernels(void);

/* Of any kind, with about `size` bytes from each rank. */
void exercise_draw(struct exercise *self, struct random *random, uint32_t ranks, size_t size);
/* The same call, with other values. */
void exercise_draw_like(struct exercise *self, const struct exercise *model, struct random *random,
                        uint32_t ranks);
void exercise_sum(struct exercise *self, struct random *random, uint32_t ranks, ask_type type,
                  size_t count);
void exercise_free(struct exercise *self);
/* Whether that is the error for its overflow. */
bool exercise_accounts_for(const struct exercise *self, const struct failure *failure);

/* Its buffers have the exact size, so that a sanitizer sees what goes past them. */
struct attempt *attempt_new(struct exercise *self, uint32_t rank);
bool attempt_is_right(const struct attempt *attempt);
/* Accepts NULL. */
void attempt_free(struct attempt *attempt);

#endif
