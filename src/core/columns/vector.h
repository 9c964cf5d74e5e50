/* Some rows of a column, without its nulls, in one of the few forms that the loops are written for.
 */
#ifndef ASK_COLUMNS_VECTOR_H
#define ASK_COLUMNS_VECTOR_H

#include "core/agg/combiner.h"
#include "core/agg/number.h"
#include "core/columns/column.h"

enum { VECTOR_SIZE = COMBINER_BATCH };

/* Rows first + chosen[i] of the inputs, or else first + i. */
struct selection {
  size_t first, count;
  const uint16_t *chosen;
};

static inline size_t selection_row(struct selection rows, size_t i) {
  return rows.first + (rows.chosen ? rows.chosen[i] : i);
}

enum vector_form { VECTOR_NONE, VECTOR_INTEGERS, VECTOR_DOUBLES, VECTOR_NUMBERS, VECTOR_BYTES };

struct vector {
  enum vector_form form;
  size_t count;
  const uint16_t *places; /* Of each in the selection. NULL if it has no nulls. */
  /* Where the next rows' values lie. A loop that asks for them as it goes hides the memory's delay.
   */
  uintptr_t ahead;
  size_t width;
  int exponent; /* Of integers. */
  union {       /* These may point into the column. */
    const int64_t *integers;
    const double *doubles;
    const ask_number *numbers;
    const struct long_key *bytes; /* A size past INT32_MAX is cut to that. */
  };

  uint16_t own_places[VECTOR_SIZE];
  size_t rows[VECTOR_SIZE];
  int64_t own_integers[VECTOR_SIZE];
  union {
    double doubles[VECTOR_SIZE];
    ask_number numbers[VECTOR_SIZE];
    struct long_key bytes[VECTOR_SIZE];
  } own;
};

/* Returns false if an index lies outside its dictionary. */
bool vector_load(struct vector *vector, const struct column *column, struct selection rows);
int refuse_index(const struct query *query, size_t input, struct failure *failure);
/* Integers that tell a column's values apart: its own, or a dictionary's indices. NULL if it has
 * none, or if a row is null. */
const int64_t *vector_load_codes(struct vector *vector, const struct column *column,
                                 struct selection rows);
/* Makes integers of the doubles, in the same order. All NaNs become one, above infinity. */
void vector_order_doubles(struct vector *vector, bool merges_zeros);

static inline int64_t ordered_of_double(double number) {
  int64_t bits = (int64_t)load64(&number);
  return bits < 0 ? bits ^ INT64_MAX : bits;
}

static inline double double_of_ordered(int64_t ordered) {
  double number;
  store64(&number, (uint64_t)(ordered < 0 ? ordered ^ INT64_MAX : ordered));
  return number;
}

/* Runs the statement for each `i` of the vector. */
#define VECTOR_FOR_EACH(vector, ...)                                                               \
  do {                                                                                             \
    enum { RUN = 8 };                                                                              \
    const size_t end = (vector)->count, stride = RUN * (vector)->width;                            \
    size_t i = 0;                                                                                  \
    for (uintptr_t ahead = (vector)->ahead; i + RUN <= end; ahead += stride) {                     \
      __builtin_prefetch((const void *)ahead, 0, 2);                                               \
      _Pragma("GCC unroll 8") for (size_t left = RUN; left; left--, i++) __VA_ARGS__               \
    }                                                                                              \
    for (; i < end; i++)                                                                           \
      __VA_ARGS__                                                                                  \
  } while (0)

static inline size_t vector_place(const struct vector *vector, size_t i) {
  return vector->places ? vector->places[i] : i;
}

static inline int128 number_mantissa(const ask_number *number) {
  return (int128)((uint128)(uint64_t)number->high << 64 | number->low);
}

#endif
