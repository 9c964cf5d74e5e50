/* The arithmetic of the operators. Past the sender's door, a count is a sum of ones. */
#ifndef ASK_AGG_OP_H
#define ASK_AGG_OP_H

#include "core/wire/schema.h"

static inline ask_op op_arithmetic(ask_op op) {
  return op == ASK_OP_COUNT ? ASK_OP_SUM : op;
}

static inline int64_t op_identity(ask_op op) {
  return op == ASK_OP_MIN ? INT64_MAX : op == ASK_OP_MAX ? INT64_MIN : 0;
}

/* Returns false, and leaves the total alone, where a sum would overflow. */
SPECIALISED bool op_apply(ask_op op, int64_t *total, int64_t value) {
  int64_t next;
  if (op == ASK_OP_MIN)
    next = MIN(*total, value);
  else if (op == ASK_OP_MAX)
    next = MAX(*total, value);
  else if (UNLIKELY(__builtin_add_overflow(*total, value, &next)))
    return false;
  *total = next;
  return true;
}

static inline bool schema_only_adds(const struct schema *schema) {
  for (size_t i = 0; i < schema->words; i++)
    if (op_arithmetic(schema->ops[i]) != ASK_OP_SUM)
      return false;
  return true;
}

/* As op_apply(), for all of a key's words or none. */
static inline bool schema_apply(const struct schema *schema, int64_t *totals,
                                const int64_t *values) {
  for (size_t i = 0; i < schema->words; i++) {
    if (op_apply(schema->ops[i], &totals[i], values[i]))
      continue;
    /* A minimum or a maximum may stay, since it takes no harm from a value that comes twice. */
    while (i--)
      totals[i] -= op_arithmetic(schema->ops[i]) == ASK_OP_SUM ? values[i] : 0;
    return false;
  }
  return true;
}

#endif
