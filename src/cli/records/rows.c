#include "cli/records/rows.h"

#include <ask/ask.h>
#include <string.h>
#include <sys/param.h>

static bool begins_with_mark(const uint8_t *bytes, size_t size) {
  return size >= MARK_SIZE && memcmp(bytes, "\xEF\xBB\xBF", MARK_SIZE) == 0;
}

/* Follows the quotes of CSV, so that threads can share a file. A quote opens a field only at its
 * start, and elsewhere is text, as in 12" pizza. */
struct quoting {
  bool is_open;
  size_t after_last; /* Closing quote. Another one there makes the two a quote within the field. */
};

static inline bool is_field_start(const uint8_t *data, size_t at, uint8_t delimiter) {
  return !at || data[at - 1] == delimiter || data[at - 1] == '\n' || data[at - 1] == '\r';
}

static inline void pass_quote(struct quoting *quoting, const uint8_t *data, size_t at,
                              uint8_t delimiter) {
  if (quoting->is_open)
    *quoting = (struct quoting){false, at + 1};
  else
    quoting->is_open = is_field_start(data, at, delimiter) || at == quoting->after_last ||
                       (at >= MARK_SIZE && begins_with_mark(data + at - MARK_SIZE, MARK_SIZE));
}

/* The next line feed or `other` outside quotes, or `size`. */
static size_t find_unquoted(struct syntax syntax, const uint8_t *data, size_t size, uint8_t other) {
  struct quoting quoting = {0};
  size_t at = 0;
  for (; at < size && (quoting.is_open || (data[at] != '\n' && data[at] != other)); at++)
    if (data[at] == '"' && syntax.format == FORMAT_CSV)
      pass_quote(&quoting, data, at, syntax.delimiter);
  return at;
}

size_t first_record_size(struct syntax syntax, const uint8_t *data, size_t size) {
  size_t at = 0;
  if (syntax.format == FORMAT_WORDS) {
    while (at < size && !is_whitespace(data[at]))
      at++;
    return at;
  }
  const uint8_t *line_feed = memchr(data, '\n', size);
  size_t line_size = line_feed ? (size_t)(line_feed - data) : size;
  bool has_quotes = syntax.format == FORMAT_CSV && memchr(data, '"', line_size);
  return has_quotes ? find_unquoted(syntax, data, size, '\n') : line_size;
}

static size_t whole_quoted_records_size(uint8_t delimiter, const struct scanner *scanner,
                                        const uint8_t *data, size_t size) {
  enum { PIECE = 2048 };
  struct quoting quoting = {0};
  uint32_t found[PIECE + SCAN_SLACK];
  size_t whole = 0;
  for (uint32_t from = 0; from < size; from += PIECE) {
    size_t count =
        scanner->find_separators(data, from, (uint32_t)MIN(from + PIECE, size), '"', '"', found);
    for (size_t i = 0; i < count; i++)
      if (data[found[i]] == '"')
        pass_quote(&quoting, data, found[i], delimiter);
      else if (!quoting.is_open)
        whole = found[i] + 1;
  }
  return whole;
}

size_t whole_records_size(struct syntax syntax, const struct scanner *scanner, const uint8_t *data,
                          size_t size) {
  if (syntax.format == FORMAT_WORDS) {
    while (size && !is_whitespace(data[size - 1]))
      size--;
    return size;
  }
  if (syntax.format == FORMAT_CSV && memchr(data, '"', size))
    return whole_quoted_records_size(syntax.delimiter, scanner, data, size);
  const uint8_t *line_feed = memrchr(data, '\n', size);
  return line_feed ? (size_t)(line_feed - data) + 1 : 0;
}

/* A key of TSV may hold one, so there it takes a file with no line feed. */
bool has_cr_line_ends(struct syntax syntax, const uint8_t *data, size_t size, bool is_all) {
  if (syntax.format == FORMAT_WORDS ||
      (syntax.format != FORMAT_CSV && (!is_all || memchr(data, '\n', size))))
    return false;
  size_t at = find_unquoted(syntax, data, size, '\r'), next = at;
  while (next < size && data[next] == '\r')
    next++;
  return next < size && data[next] != '\n';
}

void convert_cr_line_ends(struct syntax syntax, uint8_t *data, size_t size) {
  for (size_t at = 0; (at += find_unquoted(syntax, data + at, size - at, '\r')) < size;)
    data[at++] = '\n';
}

bool refuse_long_record(enum format format, struct failure *failure) {
  if (format == FORMAT_WORDS)
    return FAIL(failure, "a word is longer than the limit of %d bytes", ASK_MAX_KEY_SIZE);
  return FAIL(failure, "the line is longer than the limit of %u bytes%s", MAX_RECORD_SIZE,
              format == FORMAT_CSV ? ", or leaves a quote open" : "");
}

static bool refuse_lone_cr(struct failure *failure) {
  return FAIL(
      failure,
      "a line ends in a carriage return (CR) alone, unlike the first; convert the line ends, as "
      "with tr '\\r' '\\n'");
}

/* libcsv would trim the spaces around a field, but they are part of a key. */
static int nothing_is_space(unsigned char byte) {
  (void)byte;
  return 0;
}

void row_init(struct row *row) {
  csv_init(&row->csv, CSV_REPALL_NL);
  csv_set_space_func(&row->csv, nothing_is_space);
  csv_set_blk_size(&row->csv, 1 << 16);
}

void row_free(struct row *row) {
  csv_free(&row->csv);
}

static void add_field(struct row *row, const uint8_t *bytes, size_t size) {
  if (row->count < MAX_COLUMNS)
    row->fields[row->count] = (struct field){bytes, size};
  row->count++;
}

static void split_at(struct row *row, uint8_t delimiter, const uint8_t *at, size_t size) {
  const uint8_t *end = at + size;
  for (const uint8_t *next; (next = memchr(at, delimiter, (size_t)(end - at))); at = next + 1)
    add_field(row, at, (size_t)(next - at));
  add_field(row, at, (size_t)(end - at));
}

static void on_csv_field(void *bytes, size_t size, void *user) {
  struct row *row = user;
  uint8_t *copy = row->unquoted + row->unquoted_size;
  memcpy(copy, bytes, size);
  row->unquoted_size += size;
  add_field(row, copy, size);
}

static void on_csv_row(int terminator, void *user) {
  struct row *row = user;
  row->saw_lone_cr |= terminator == '\r';
}

/* libcsv is either too strict for 12" pizza, or too lax for what this refuses. */
static bool check_quotes(struct row *row, const uint8_t *record, size_t size,
                         struct failure *failure) {
  struct quoting quoting = {0};
  size_t column = 1, start = 0;
  for (size_t at = 0; at < size; at++) {
    bool was_open = quoting.is_open, follows_field = at && at == quoting.after_last;
    if (record[at] == '"')
      pass_quote(&quoting, record, at, row->delimiter);
    row->has_quotes |= quoting.is_open;
    if (!was_open && record[at] == row->delimiter) {
      column++;
      start = at + 1;
    } else if (follows_field ? record[at] != '"' && record[at] != '\r'
                             : !was_open && record[at] == '"' && at > start &&
                                   (quoting.is_open ||
                                    (record[at - 1] == ' ' &&
                                     strspn((const char *)record + start, " ") == at - start))) {
      return FAIL(
          failure,
          "a quote is out of place in column %zu; quote the whole field and double the quotes "
          "in it, or give --delimiter if it is not '%c'",
          column, row->delimiter);
    }
  }
  return !quoting.is_open || FAIL(failure, "a quote is never closed");
}

static bool split_quoted(struct row *row, const uint8_t *record, size_t size,
                         struct failure *failure) {
  row->unquoted_size = 0;
  csv_set_delim(&row->csv, row->delimiter);
  return (csv_parse(&row->csv, record, size, on_csv_field, on_csv_row, row) == size &&
          csv_fini(&row->csv, on_csv_field, on_csv_row, row) == 0) ||
         FAIL(failure, "%s", csv_strerror(csv_error(&row->csv)));
}

bool row_split(struct row *row, struct syntax syntax, const uint8_t *record, size_t size,
               struct failure *failure) {
  bool is_csv = syntax.format == FORMAT_CSV;
  if (size > MAX_RECORD_SIZE)
    return refuse_long_record(syntax.format, failure);
  while (size && record[size - 1] == '\r')
    size--;
  row->count = 0;
  row->delimiter = syntax.delimiter;
  row->has_quotes = false;
  if (is_csv && memchr(record, '"', size) && !check_quotes(row, record, size, failure))
    return false;
  row->saw_lone_cr = is_csv && !row->has_quotes && memchr(record, '\r', size);
  if (!row->has_quotes)
    split_at(row, row->delimiter, record, size);
  else if (!split_quoted(row, record, size, failure))
    return false;
  if (row->saw_lone_cr)
    return refuse_lone_cr(failure);
  if (row->count > MAX_COLUMNS)
    return FAIL(failure, "more columns than the limit of %d", MAX_COLUMNS);
  return true;
}

struct field field_trim(struct field field) {
  while (field.size && is_whitespace(field.bytes[field.size - 1]))
    field.size--;
  for (; field.size && is_whitespace(field.bytes[0]); field.size--)
    field.bytes++;
  return field;
}

/* Most text lacks the first byte, and memchr() is many times faster than memmem(). */
size_t field_find_mark(struct field field) {
  const uint8_t *end = field.bytes + field.size;
  for (const uint8_t *at = field.bytes; (at = memchr(at, 0xEF, (size_t)(end - at))); at++)
    if (begins_with_mark(at, (size_t)(end - at)))
      return (size_t)(at - field.bytes);
  return field.size;
}

struct field field_skip_marks(struct field field) {
  while (begins_with_mark(field.bytes, field.size))
    field = (struct field){field.bytes + MARK_SIZE, field.size - MARK_SIZE};
  return field;
}

size_t row_filled_count(const struct row *row) {
  size_t count = row->count;
  while (count && field_trim(row->fields[count - 1]).size == 0)
    count--;
  return count;
}

bool row_is_blank(const struct row *row) {
  /* A lone "" is how CSV writes an empty key. */
  return row_filled_count(row) == 0 && !(row->has_quotes && row->count == 1);
}
