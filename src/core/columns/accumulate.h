/* Adds rows to the wide words of their keys, a column at a time. */
#ifndef ASK_COLUMNS_ACCUMULATE_H
#define ASK_COLUMNS_ACCUMULATE_H

#include "core/columns/vector.h"

enum { PLACES_AHEAD = 32 }; /* How far the loops prefetch. */

struct accumulator {
  const struct query *query;
  const struct schema *schema;
  bool has_avx2;
  /* The caller sets these: each row's words begin at words[places[row]]. */
  int64_t *words;
  bool words_are_far; /* Too many for the nearest caches. */
  uint32_t places[VECTOR_SIZE + PLACES_AHEAD];
  uint32_t places_of_present[VECTOR_SIZE + PLACES_AHEAD];
  struct vector vector;
};

/* Loads an aggregated column. Values that a plain task is not given are ones. */
int accumulator_load(struct accumulator *self, const struct inputs *inputs, size_t input,
                     struct selection rows, struct failure *failure);
/* The words keep their bytes in the arena. */
int accumulate(struct accumulator *self, const struct inputs *inputs, struct selection rows,
               struct arena *arena, struct failure *failure);

#endif
