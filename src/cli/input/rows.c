#include "cli/input/rows.h"

#include <ask/ask.h>
#include <string.h>

/* In valid CSV, a line feed ends a record if an even number of quotes precede it. That lets threads
 * share a file. The first invalid record still begins at a true boundary, and libcsv refuses it. */
size_t first_record_size(enum format format, const uint8_t *data, size_t size) {
  size_t at = 0;
  if (format == FORMAT_WORDS) {
    while (at < size && !is_whitespace(data[at]))
      at++;
    return at;
  }
  const uint8_t *line_feed = memchr(data, '\n', size);
  size_t line_size = line_feed ? (size_t)(line_feed - data) : size;
  if (format != FORMAT_CSV || !memchr(data, '"', line_size))
    return line_size;
  for (bool quoted = false; at < size && (quoted || data[at] != '\n'); at++)
    quoted ^= data[at] == '"';
  return at;
}

size_t whole_records_size(enum format format, const struct scanner *scanner, const uint8_t *data,
                          size_t size) {
  if (format == FORMAT_WORDS) {
    while (size && !is_whitespace(data[size - 1]))
      size--;
    return size;
  }
  if (format == FORMAT_CSV) {
    bool quoted = scanner->count_byte(data, size, '"') % 2;
    while (size && (quoted || data[size - 1] != '\n'))
      quoted ^= data[--size] == '"';
    return size;
  }
  const uint8_t *line_feed = memrchr(data, '\n', size);
  return line_feed ? (size_t)(line_feed - data) + 1 : 0;
}

bool refuse_long_record(enum format format, struct failure *failure) {
  if (format == FORMAT_WORDS)
    return FAIL(failure, "a word is longer than the limit of %d bytes", ASK_MAX_KEY_SIZE);
  return FAIL(failure, "the line is longer than the limit of %u bytes%s", MAX_RECORD_SIZE,
              format == FORMAT_CSV ? ", or leaves a quote open" : "");
}

bool refuse_lone_cr(struct failure *failure) {
  return FAIL(failure, "a line ends in a carriage return (CR) alone; convert the line ends, as "
                       "with tr '\\r' '\\n'");
}

/* libcsv would trim the spaces around a field, but they are part of a key. */
static int nothing_is_space(unsigned char byte) {
  (void)byte;
  return 0;
}

void row_init(struct row *row, char csv_delimiter) {
  row->delimiter = csv_delimiter ? (uint8_t)csv_delimiter : ',';
  csv_init(&row->csv, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&row->csv, row->delimiter);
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

static bool split_quoted(struct row *row, const uint8_t *record, size_t size,
                         struct failure *failure) {
  row->unquoted_size = 0;
  bool parsed = csv_parse(&row->csv, record, size, on_csv_field, on_csv_row, row) == size;
  if (parsed && csv_fini(&row->csv, on_csv_field, on_csv_row, row) == 0)
    return true;
  if (csv_error(&row->csv) != CSV_EPARSE)
    return FAIL(failure, "%s", csv_strerror(csv_error(&row->csv)));
  if (parsed)
    return FAIL(failure, "a quote is never closed");
  return FAIL(failure,
              "a quote is out of place in column %zu; quote the whole field and double the quotes "
              "in it, or give --delimiter if it is not '%c'",
              row->count + 1, row->delimiter);
}

bool row_split(struct row *row, enum format format, const uint8_t *record, size_t size,
               struct failure *failure) {
  if (size > MAX_RECORD_SIZE)
    return refuse_long_record(format, failure);
  while (size && record[size - 1] == '\r')
    size--;
  row->count = 0;
  row->has_quotes = format == FORMAT_CSV && memchr(record, '"', size);
  row->saw_lone_cr = format == FORMAT_CSV && !row->has_quotes && memchr(record, '\r', size);
  if (!row->has_quotes)
    split_at(row, format == FORMAT_CSV ? row->delimiter : '\t', record, size);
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

static bool begins_with_mark(const uint8_t *bytes, size_t size) {
  return size >= MARK_SIZE && memcmp(bytes, "\xEF\xBB\xBF", MARK_SIZE) == 0;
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
