#include "cli/output/line.h"

#include "cli/escape.h"
#include "cli/output/formula.h"
#include "core/base/base.h"

#include <jansson.h>

#define APPEND(out, literal) mempcpy(out, literal, sizeof(literal) - 1)

/* Nearly every key is, and then needs no allocation. */
static bool is_plain_json(const uint8_t *text, size_t size) {
  bool plain = true;
  for (size_t i = 0; i < size; i++)
    plain &= text[i] >= ' ' && text[i] <= '~' && text[i] != '"' && text[i] != '\\';
  return plain;
}

bool line_check_cell(const struct line_style *style, struct result_cell cell,
                     struct failure *failure) {
  const char *what = style->is_table ? "text" : "key";
  if (!cell.bytes || cell.is_literal || style->has_escaped)
    return true;
  if (style->format == FORMAT_TSV &&
      (memchr(cell.bytes, '\t', cell.size) || memchr(cell.bytes, '\n', cell.size)))
    return FAIL(
        failure,
        "the %s \"%s\" has a tab or a line end, which TSV cannot hold; give --output-format csv",
        what, excerpt(cell.bytes, cell.size).text);
  if (style->format != FORMAT_JSONL || is_plain_json(cell.bytes, cell.size))
    return true;
  json_t *string = json_stringn((const char *)cell.bytes, cell.size);
  if (!string)
    return FAIL(failure,
                "the %s \"%s\" is not UTF-8, which JSON needs; give the input's --encoding, or "
                "--output-format csv",
                what, excerpt(cell.bytes, cell.size).text);
  json_decref(string);
  return true;
}

static size_t write_escaped(char *out, const struct line_style *style, enum escapes escapes,
                            struct result_cell cell) {
  size_t size = (size_t)(escape_unfit(out, escapes, cell.bytes, cell.size) - out);
  if (size != cell.size)
    *style->has_escaped = true;
  return size;
}

static char *write_json_string(char *out, const struct line_style *style, struct result_cell cell) {
  if (is_plain_json(cell.bytes, cell.size))
    return APPEND(copy_bytes(APPEND(out, "\""), cell.bytes, cell.size), "\"");
  json_t *string = style->has_escaped
                       ? json_stringn_nocheck(out, write_escaped(out, style, ESCAPES_OF_JSON, cell))
                       : json_stringn_nocheck((const char *)cell.bytes, cell.size);
  size_t flags = JSON_ENCODE_ANY | (style->for_terminal ? JSON_ENSURE_ASCII : 0);
  size_t written = json_dumpb(string, out, 6 * (size_t)cell.size + 2, flags);
  json_decref(string);
  return written ? out + written : NULL;
}

static bool is_finite(struct result_cell literal) {
  return literal.bytes[literal.size - 1] != 'N' && literal.bytes[literal.size - 1] != 'y';
}

static char *restyle_literal(char *out, const struct line_style *style, struct result_cell cell,
                             unsigned decimals) {
  bool has_comma = style->decimal_comma && style->format != FORMAT_JSONL;
  char number[2048], *end = mempcpy(number, cell.bytes, MIN(cell.size, sizeof number / 2));
  char *point = memchr(number, '.', cell.size);
  if (decimals && is_finite(cell) && !memchr(number, 'e', cell.size)) {
    point = point ? point : end++;
    for (*point = '.'; end - point <= decimals;)
      *end++ = '0';
  }
  if (point && has_comma)
    *point = ',';
  return style->format == FORMAT_CSV
             ? csv_field_write(out, number, (size_t)(end - number), style->delimiter)
             : mempcpy(out, number, (size_t)(end - number));
}

static inline bool keeps_literals(const struct line_style *style, unsigned decimals) {
  return !decimals && !style->decimal_comma && (style->delimiter == ',' || style->delimiter == ';');
}

static inline char *write_literal(char *out, const struct line_style *style,
                                  struct result_cell cell, unsigned decimals) {
  return LIKELY(keeps_literals(style, decimals)) ? result_cell_copy(out, cell)
                                                 : restyle_literal(out, style, cell, decimals);
}

/* JSON has no numbers for NaN and infinity. */
static char *write_json(char *out, const struct line_style *style,
                        const struct result_cell *cells) {
  for (size_t i = 0; out && i < style->column_count; i++) {
    *out++ = i ? ',' : '{';
    if (!(out = write_json_string(out, style, style->names[i])))
      return NULL;
    *out++ = ':';
    out = !cells[i].bytes ? APPEND(out, "null")
          : cells[i].is_literal && is_finite(cells[i])
              ? write_literal(out, style, cells[i], style->decimals[i])
              : write_json_string(out, style, cells[i]);
  }
  return out ? APPEND(out, "}\n") : NULL;
}

/* Rewrites the text further on in the line's room, where its own output does not reach. */
static struct result_cell disarm(char *out, const struct line_style *style, bool has_formula,
                                 struct result_cell cell) {
  size_t capacity = 5 * (size_t)cell.size + 16, size = cell.size;
  char *copy = out + 8 * size + 112;
  if (has_formula) {
    char *escaped = style->for_terminal ? out : copy;
    size = (size_t)(formula_escape(escaped, style->format, cell.bytes, size) - escaped);
    cell.bytes = (const uint8_t *)escaped;
  }
  if (style->for_terminal) {
    text_escape(copy, capacity, cell.bytes, size);
    size = strlen(copy);
  }
  return (struct result_cell){(const uint8_t *)copy, .size = (uint32_t)size};
}

static inline char *write_text(char *out, const struct line_style *style, struct result_cell cell,
                               uint64_t *formulas) {
  bool has_formula = style->escape_formulas && formula_is_in(style->format, cell.bytes, cell.size);
  *formulas += has_formula;
  if (style->for_terminal || has_formula)
    cell = disarm(out, style, has_formula, cell);
  if (style->format == FORMAT_TSV)
    return style->has_escaped && !style->for_terminal
               ? out + write_escaped(out, style, ESCAPES_OF_TSV, cell)
               : result_cell_copy(out, cell);
  /* So that it differs from a null. */
  return !cell.size && style->is_table
             ? APPEND(out, "\"\"")
             : csv_field_write(out, cell.bytes, cell.size, style->delimiter);
}

static inline char *write_cells(char *out, const struct line_style *style,
                                const struct result_cell *cells, uint64_t *formulas) {
  if (style->format == FORMAT_JSONL)
    return write_json(out, style, cells);
  char delimiter = style->format == FORMAT_TSV ? '\t' : style->delimiter;
  for (size_t i = 0, count = style->column_count; i < count; i++) {
    if (cells[i].bytes)
      out = cells[i].is_literal ? write_literal(out, style, cells[i], style->decimals[i])
                                : write_text(out, style, cells[i], formulas);
    *out++ = delimiter;
  }
  out[-1] = '\n';
  return out;
}

static char *write_word(char *out, const struct line_style *style, const char *word) {
  return style->format == FORMAT_CSV ? csv_field_write(out, word, strlen(word), style->delimiter)
                                     : stpcpy(out, word);
}

static char *write_in_window(char *out, const struct line_style *style,
                             const struct result_cell *cells, uint64_t *formulas) {
  if (style->format == FORMAT_JSONL) {
    char *brace = APPEND(stpcpy(APPEND(out, "{\"window\":\""), style->window), "\"");
    if (!(out = write_json(brace, style, cells)))
      return NULL;
    *brace = ',';
    return APPEND(stpcpy(APPEND(out - strlen("}\n"), ",\"complete\":"), style->complete), "}\n");
  }
  char delimiter = style->format == FORMAT_TSV ? '\t' : style->delimiter;
  out = write_word(out, style, style->window);
  *out++ = delimiter;
  out = write_cells(out, style, cells, formulas);
  out[-1] = delimiter;
  return APPEND(write_word(out, style, style->complete), "\n");
}

char *line_write(char *out, const struct line_style *style, const struct result_cell *cells,
                 uint64_t *formulas) {
  return style->write    ? style->write(out, style, cells)
         : style->window ? write_in_window(out, style, cells, formulas)
                         : write_cells(out, style, cells, formulas);
}

/* It may refuse text that would have stayed as it is. */
static bool keeps_texts(const struct line_style *style, const ask_column *column, size_t rows) {
  if (style->format == FORMAT_TSV && !style->escape_formulas)
    return true;
  const uint8_t *bytes = column->values;
  char delimiter = style->delimiter;
  uint8_t has_other = 0;
  for (int32_t at = 0, end = column->offsets[rows]; at < end; at++)
    has_other |= csv_quotes_byte(bytes[at], delimiter);
  for (size_t row = 0; row < rows && !has_other; row++) {
    int32_t start = column->offsets[row], end = column->offsets[row + 1];
    has_other = start == end || formula_may_begin_with(bytes[start]) || bytes[end - 1] == ' ';
  }
  return !has_other;
}

/* Three pieces, which may overlap, cover most cells with no branch on their size. */
static inline char *copy_padded(char *out, const uint8_t *bytes, size_t size) {
  enum { PIECE = ASK_STRING_PADDING };
  if (UNLIKELY(size > 3 * PIECE))
    return mempcpy(out, bytes, size);
  memcpy(out, bytes, PIECE);
  if (size > PIECE) {
    memcpy(out + PIECE, bytes + PIECE, PIECE);
    memcpy(out + size - PIECE, bytes + size - PIECE, PIECE);
  }
  return out + size;
}

SPECIALISED char *copy_rows(char *restrict out, const ask_rows *rows, size_t columns,
                            char delimiter) {
  for (size_t row = 0; row < rows->count; row++) {
    for (size_t i = 0; i < columns; i++) {
      const int32_t *offsets = rows->columns[i].offsets + row;
      out = copy_padded(out, (const uint8_t *)rows->columns[i].values + offsets[0],
                        (size_t)(offsets[1] - offsets[0]));
      *out++ = i + 1 < columns ? delimiter : '\n';
    }
  }
  return out;
}

char *lines_write_plain(char *out, const struct line_style *style, const ask_rows *rows) {
  if (style->write || style->window || style->format == FORMAT_JSONL || style->for_terminal ||
      style->has_escaped)
    return NULL;
  size_t size = ASK_STRING_PADDING, columns = style->column_count;
  for (size_t i = 0; i < columns; i++) {
    const ask_column *column = &rows->columns[i];
    size += (size_t)column->offsets[rows->count] + rows->count;
    if (size > LINE_ROOM || !(column_is_literal(column) ? keeps_literals(style, style->decimals[i])
                                                        : keeps_texts(style, column, rows->count)))
      return NULL;
  }
  char delimiter = style->format == FORMAT_TSV ? '\t' : style->delimiter;
  return columns == 2 ? copy_rows(out, rows, 2, delimiter)
                      : copy_rows(out, rows, columns, delimiter);
}
