/* One row of the result as a line of TSV, CSV or JSON. */
#ifndef ASK_CLI_OUTPUT_LINE_H
#define ASK_CLI_OUTPUT_LINE_H

#include "cli/failure.h"
#include "cli/format.h"
#include "core/base/base.h"

#include <ask/table.h>

#define MAX_RESULT_COLUMNS (2 * ASK_MAX_COLUMNS)

/* The library gives every column as text. */
struct result_cell {
  const uint8_t *bytes; /* NULL for a null. */
  uint32_t size;
  bool is_literal; /* A number, true or false. */
  bool is_padded;  /* By ASK_STRING_PADDING. */
};

/* A copy of fixed size spares a branch that cannot be predicted. `out` needs room for it. */
static inline void *result_cell_copy(void *out, struct result_cell cell) {
  if (!cell.is_padded || cell.size > ASK_STRING_PADDING)
    return copy_bytes(out, cell.bytes, cell.size);
  return (char *)memcpy(out, cell.bytes, ASK_STRING_PADDING) + cell.size;
}

static inline bool column_is_literal(const ask_column *column) {
  return strcmp(column->format, ASK_FORMAT_LITERAL) == 0;
}

struct line_style {
  enum format format;
  char delimiter;
  bool decimal_comma;
  bool for_terminal; /* Shows controls instead of sending them. */
  bool escape_formulas;
  bool is_table;
  size_t key_count, column_count;
  struct result_cell names[MAX_RESULT_COLUMNS];
  unsigned decimals[MAX_RESULT_COLUMNS]; /* That its numbers are padded to. */

  const char *window, *complete; /* The first and the last cell, or NULL without windows. */
  /* If given, text that the format cannot hold is escaped, which sets this. */
  _Atomic bool *has_escaped;
  /* Or NULL. Writes a line in place of the format. */
  char *(*write)(char *out, const struct line_style *style, const struct result_cell *cells);
};

/* The most that any line can take, working space included. */
#define LINE_ROOM (13 * (size_t)(4 * ASK_MAX_KEY_SIZE))

/* Refuses, by name, text that the format cannot hold. */
bool line_check_cell(const struct line_style *style, struct result_cell cell,
                     struct failure *failure);

/* Returns the line's end, or NULL without memory. The cells must have passed that check. Adds to
 * *formulas those that it has escaped. */
char *line_write(char *out, const struct line_style *style, const struct result_cell *cells,
                 uint64_t *formulas);
/* Writes the same lines for a whole batch, within LINE_ROOM, if its cells can all be copied as they
 * are. Returns NULL otherwise. */
char *lines_write_plain(char *out, const struct line_style *style, const ask_rows *rows);

#endif
