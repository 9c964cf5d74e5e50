/* Keys that a spreadsheet would run. */
#ifndef ASK_CLI_OUTPUT_FORMULA_H
#define ASK_CLI_OUTPUT_FORMULA_H

#include "cli/format.h"

/* Whether formula_escape() would change the key. The format is TSV or CSV. */
bool formula_is_in(enum format format, const uint8_t *key, size_t size);

/* False is certain, for a key with no carriage return. */
static inline bool formula_may_begin_with(uint8_t byte) {
  return (byte <= '-') | (byte == '=') | (byte == '@');
}

/* Copies the key with ' before each formula, and returns the end. out must have 2 * size bytes. */
char *formula_escape(char *out, enum format format, const uint8_t *key, size_t size);

#endif
