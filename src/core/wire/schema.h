/* What a key has: some 64-bit words, each of which is merged by an operator of its own. */
#ifndef ASK_WIRE_SCHEMA_H
#define ASK_WIRE_SCHEMA_H

#include "core/base/base.h"

#include <ask/ask.h>

struct schema {
  uint8_t words;
  uint8_t ops[ASK_MAX_COLUMNS];
};

static inline struct schema schema_of(ask_op op) {
  return (struct schema){1, {(uint8_t)op}};
}

#endif
