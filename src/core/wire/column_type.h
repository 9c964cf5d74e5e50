/* The type of a column, as far as it matters to the result. A task learns it from what is pushed.
 */
#ifndef ASK_WIRE_COLUMN_TYPE_H
#define ASK_WIRE_COLUMN_TYPE_H

#include "core/wire/value.h"

#include <ask/ask.h>

enum type_kind {
  KIND_NULL, /* Nothing is known. */
  KIND_BOOL,
  KIND_INTEGER,
  KIND_UNSIGNED, /* Of 64 bits. */
  KIND_DECIMAL,
  KIND_FLOAT,
  KIND_DATE,
  KIND_TIMESTAMP,
  KIND_INSTANT, /* A timestamp with a zone. */
  KIND_TIME,
  KIND_DURATION,
  KIND_STRING,
  KIND_BINARY,
  KIND_UUID,
  KIND_OTHER, /* It can only be counted. */
};

struct column_type {
  uint16_t kind;
  uint16_t scale; /* Decimal places: of a second, for times. */
};

enum { MAX_INPUTS = 2 * ASK_MAX_COLUMNS };

/* Of the key columns, and then of those that are aggregated. */
struct column_types {
  struct column_type of[MAX_INPUTS];
};

static inline bool kind_has_unit(enum type_kind kind) {
  return kind >= KIND_TIMESTAMP && kind <= KIND_DURATION;
}

static inline bool column_type_is_valid(struct column_type type) {
  if (kind_has_unit(type.kind))
    return type.scale <= 9 && type.scale % 3 == 0;
  return type.kind < KIND_OTHER &&
         type.scale <= (type.kind == KIND_DECIMAL ? MOST_DECIMAL_EXPONENT : 0);
}

#endif
