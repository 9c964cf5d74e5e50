/* What a key has: some words, each of which is merged by an operator of its own. In a narrow tuple
 * each word is an int64. In a wide one, each word that is no count is a `struct value`. */
#ifndef ASK_WIRE_SCHEMA_H
#define ASK_WIRE_SCHEMA_H

#include "core/base/base.h"

#include <ask/ask.h>

/* A mean takes a sum and a count of nulls, and all means share a count of rows. */
enum { MAX_WORDS = 2 * ASK_MAX_COLUMNS + 1, MAX_WIDE_SIZE = 2 * MAX_WORDS };

/* Only tables have these operators, and only in wide tuples. */
#define OP_HISTOGRAM ((ask_op)(ASK_OP_MAX + 1))
#define OP_DISTINCT ((ask_op)(ASK_OP_MAX + 2))

static inline bool op_is_sketch(ask_op op) {
  return op >= OP_HISTOGRAM;
}

struct schema {
  uint8_t words;
  uint8_t ops[MAX_WORDS];
  bool is_table; /* Its keys are made of columns. */
};

static inline struct schema schema_of(ask_op op) {
  return (struct schema){1, .ops = {(uint8_t)op}};
}

static inline bool schema_has_sketches(const struct schema *schema) {
  for (size_t i = 0; i < schema->words; i++)
    if (op_is_sketch(schema->ops[i]))
      return true;
  return false;
}

/* These two count int64s. */
static inline size_t wide_word_size(ask_op op) {
  return op == ASK_OP_COUNT ? 1 : 2;
}

static inline size_t schema_size(const struct schema *schema, bool is_wide) {
  size_t size = 0;
  for (size_t i = 0; i < schema->words; i++)
    size += is_wide ? wide_word_size(schema->ops[i]) : 1;
  return size;
}

#endif
