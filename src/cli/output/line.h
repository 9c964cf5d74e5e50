/* One total as a line of TSV, CSV or JSON. */
#ifndef ASK_CLI_OUTPUT_LINE_H
#define ASK_CLI_OUTPUT_LINE_H

#include "cli/failure.h"
#include "cli/format.h"
#include "cli/number.h"

struct line_style {
  enum format format;
  char delimiter;
  struct number_style numbers;
  bool for_terminal; /* Shows controls instead of sending them. */
  bool escape_formulas;
};

/* The most that a line can take, working space included. */
static inline size_t line_room(size_t key_size) {
  return 13 * key_size + 128;
}

/* Refuses, by name, a key that the format cannot hold. */
bool line_check_key(const struct line_style *style, const uint8_t *key, size_t key_size,
                    struct failure *failure);

/* Returns the line's end, or NULL without memory. The key must have passed line_check_key().
 * Adds 1 to *formulas if it has escaped the key. */
char *line_write(char *out, const struct line_style *style, const uint8_t *key, size_t key_size,
                 int64_t value, uint64_t *formulas);

#endif
