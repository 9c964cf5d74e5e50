#include "cli/input/parser.h"

#include "cli/input/digits.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
  /* Scanned at once. Small enough for the first-level cache, and for any key in it to be legal. */
  SLICE_SIZE = 8192,
  BATCH_TUPLES = 2048,
  /* A batch that is not yet full has room for a slice of one-byte records. */
  BATCH_CAPACITY = BATCH_TUPLES + SLICE_SIZE / 2 + SCAN_SLACK,
  BATCH_KEY_BYTES = 65536,
  /* The key that finds a batch nearly full is measured only once it is written, with its quotes. */
  KEY_CAPACITY = BATCH_KEY_BYTES + ASK_MAX_KEY_SIZE + 2 * ASK_MAX_KEY_SIZE + 4 + SCAN_SLACK
};

struct parser {
  const struct dialect *dialect;
  const struct scanner *scanner;
  batch_sink *sink;
  void *user;
  bool has_marks; /* The chunk holds a byte-order mark. */

  size_t count;
  uint32_t offsets[BATCH_CAPACITY];
  uint32_t lengths[BATCH_CAPACITY];
  int64_t values[BATCH_CAPACITY];
  uint32_t separators[SLICE_SIZE + SCAN_SLACK];
  size_t copied_size;
  uint8_t copied_keys[KEY_CAPACITY]; /* For keys that may not stand in the chunk as they are. */
  struct row row;
};

struct parser *parser_open(const struct dialect *dialect, const struct scanner *scanner,
                           batch_sink *sink, void *user) {
  struct parser *parser = calloc(1, sizeof *parser);
  if (!parser)
    return NULL;
  parser->dialect = dialect;
  parser->scanner = scanner;
  parser->sink = sink;
  parser->user = user;
  row_init(&parser->row, dialect->delimiter);
  return parser;
}

void parser_close(struct parser *parser) {
  if (parser)
    row_free(&parser->row);
  free(parser);
}

static uint64_t line_at(const struct parser *parser, const struct chunk *chunk, size_t at) {
  return chunk->line + parser->scanner->count_byte(chunk->data, at, '\n');
}

static bool copies_keys(const struct chunk *chunk) {
  return chunk->format == FORMAT_CSV || chunk->columns.key_count > 1;
}

static bool flush(struct parser *parser, const struct chunk *chunk, struct failure *failure) {
  bool has_values = chunk->format != FORMAT_WORDS && !parser->dialect->counting;
  ask_batch batch = {
      .size = sizeof batch,
      .count = parser->count,
      .keys = copies_keys(chunk) ? parser->copied_keys : chunk->data,
      .keys_size = (copies_keys(chunk) ? parser->copied_size : chunk->size) + SCAN_SLACK,
      .offsets = parser->offsets,
      .lengths = parser->lengths,
      .values = has_values ? parser->values : NULL,
  };
  parser->count = parser->copied_size = 0;
  return batch.count == 0 || parser->sink(parser->user, &batch, failure);
}

static void add_tuple(struct parser *parser, size_t offset, size_t length, int64_t value) {
  parser->offsets[parser->count] = (uint32_t)offset;
  parser->lengths[parser->count] = (uint32_t)length;
  parser->values[parser->count++] = value;
}

/* ---- One record at a time: every format, and every message -------------------------------- */

/* Several fields become one line of CSV, so that different fields never give the same key. */
static size_t copy_key(const struct row *row, const struct columns *columns, char *key) {
  char *end = key;
  for (size_t i = 0; i < columns->key_count; i++) {
    struct field field = row->fields[columns->keys[i]];
    if (i)
      *end++ = ',';
    if ((size_t)(end - key) + field.size > ASK_MAX_KEY_SIZE)
      return SIZE_MAX;
    end = columns->key_count == 1 ? mempcpy(end, field.bytes, field.size)
                                  : csv_field_write(end, field.bytes, field.size, ',');
  }
  return (size_t)(end - key);
}

/* A mark begins a line after `cat`, and a later field after `paste`. */
static bool split_without_marks(struct row *row, enum format format, const uint8_t *data,
                                size_t size, struct failure *failure) {
  struct field record = field_skip_marks((struct field){data, size});
  if (!row_split(row, format, record.bytes, record.size, failure))
    return false;
  for (size_t i = 0; i < row->count; i++)
    row->fields[i] = field_skip_marks(row->fields[i]);
  /* With more columns, two lines that have run together show by their width. */
  if (row->count == 1 && field_find_mark(row->fields[0]) + MARK_SIZE < row->fields[0].size)
    return FAIL(failure, "a byte-order mark stands inside the line, as when a file with no last "
                         "line end is joined to another; name the files one by one");
  return true;
}

static bool add_row(struct parser *parser, const struct chunk *chunk, size_t at, size_t size,
                    struct failure *failure) {
  struct row *row = &parser->row;
  const struct columns *columns = &chunk->columns;
  if (!(parser->has_marks ? split_without_marks : row_split)(row, chunk->format, chunk->data + at,
                                                             size, failure))
    return false;
  if (row_is_blank(row))
    return true;
  int64_t value;
  bool is_first = at == 0 && chunk->line == columns->first_line;
  if (!columns_read_value(columns, parser->dialect, chunk->format, row, is_first, &value, failure))
    return false;

  size_t offset, length;
  if (copies_keys(chunk)) {
    offset = parser->copied_size;
    length = copy_key(row, columns, (char *)parser->copied_keys + offset);
    parser->copied_size += length;
  } else {
    offset = (size_t)(row->fields[columns->keys[0]].bytes - chunk->data);
    length = row->fields[columns->keys[0]].size;
  }
  if (length > ASK_MAX_KEY_SIZE)
    return FAIL(failure, "the key is longer than the limit of %d bytes", ASK_MAX_KEY_SIZE);
  add_tuple(parser, offset, length, value);
  return true;
}

static bool add_word(struct parser *parser, size_t at, size_t size, struct failure *failure) {
  if (size > ASK_MAX_KEY_SIZE)
    return refuse_long_record(FORMAT_WORDS, failure);
  if (size)
    add_tuple(parser, at, size, 1);
  return true;
}

/* Moves *at past the record and what ends it. A mark ends a word, as white space does. */
static bool read_record(struct parser *parser, const struct chunk *chunk, size_t *at,
                        struct failure *failure) {
  size_t size = first_record_size(chunk->format, chunk->data + *at, chunk->size - *at);
  size_t next = *at + size + 1;
  if (parser->has_marks && chunk->format == FORMAT_WORDS) {
    size_t mark = field_find_mark((struct field){chunk->data + *at, size});
    next = mark < size ? *at + mark + MARK_SIZE : next;
    size = mark;
  }
  bool added = chunk->format == FORMAT_WORDS ? add_word(parser, *at, size, failure)
                                             : add_row(parser, chunk, *at, size, failure);
  if (!added)
    return failure_locate(failure, chunk->file, line_at(parser, chunk, *at));
  *at = next;
  return true;
}

/* ---- A slice at a time: words, and lines of a key and a value ----------------------------- */

/* Reads an optional minus and one to eight digits. */
static inline bool parse_short_integer(const uint8_t *text, size_t size, int64_t *value) {
  uint64_t negative = text[0] == '-', digits;
  size -= negative;
  memcpy(&digits, text + negative, sizeof digits);
  digits = align_digits(le64toh(digits), 8 * size);
  *value = (int64_t)((merge_digits(digits) ^ -negative) + negative);
  return size - 1 < 8 && !find_non_digits(digits);
}

/* These three take lines from *at for as long as they are ordinary, and return the first separator
 * that they have not used. */
static const uint32_t *take_groups(struct parser *parser, const uint8_t *data, size_t *at,
                                   const uint32_t *separator, const uint32_t *last) {
  for (; last - separator + 1 >= 2 * PAIR_GROUP; separator += 2 * PAIR_GROUP) {
    size_t count = parser->count;
    if (!parser->scanner->read_short_pairs(data, (uint32_t)*at, separator, parser->offsets + count,
                                           parser->lengths + count, parser->values + count))
      break;
    parser->count += PAIR_GROUP;
    *at = separator[2 * PAIR_GROUP - 1] + 1;
  }
  return separator;
}

static const uint32_t *take_pairs(struct parser *parser, const uint8_t *data, size_t *at,
                                  const uint32_t *separator, const uint32_t *last) {
  struct number_style style = parser->dialect->numbers;
  size_t count = parser->count, start = *at;
  for (; separator < last; separator += 2, count++) {
    size_t tab = separator[0], end = separator[1];
    if (data[tab] != '\t' || data[end] != '\n')
      break;
    const uint8_t *text = data + tab + 1;
    size_t size = end - tab - 1 - (data[end - 1] == '\r');
    int64_t *value = &parser->values[count];
    if (__builtin_expect(style.decimals || !parse_short_integer(text, size, value), 0) &&
        number_parse(text, size, style, value) != NUMBER_OK)
      break;
    parser->offsets[count] = (uint32_t)start;
    parser->lengths[count] = (uint32_t)(tab - start);
    start = end + 1;
  }
  parser->count = count;
  *at = start;
  return separator;
}

static const uint32_t *take_keys(struct parser *parser, const struct chunk *chunk, size_t *at,
                                 const uint32_t *separator, const uint32_t *last) {
  const uint8_t *data = chunk->data;
  bool needs_value = chunk->columns.fewest > 1;
  size_t count = parser->count, start = *at;
  for (; separator <= last && data[start] > ' '; count++) {
    size_t key_end = separator[0];
    bool has_value = data[key_end] == '\t';
    size_t end = separator[has_value];
    if (data[end] != '\n' || has_value < needs_value)
      break;
    while (!has_value && data[key_end - 1] == '\r')
      key_end--;
    parser->offsets[count] = (uint32_t)start;
    parser->lengths[count] = (uint32_t)(key_end - start);
    start = end + 1;
    separator += 1 + has_value;
  }
  parser->count = count;
  *at = start;
  return separator;
}

static bool take_lines(struct parser *parser, const struct chunk *chunk, size_t at, size_t end,
                       struct failure *failure) {
  const uint32_t *separator = parser->separators;
  size_t found = parser->scanner->find_separators(chunk->data, (uint32_t)at, (uint32_t)end,
                                                  parser->separators);
  const uint32_t *last = separator + found - 1;
  if (parser->scanner->read_short_pairs && parser->dialect->numbers.decimals == 0)
    separator = take_groups(parser, chunk->data, &at, separator, last);
  for (;;) {
    separator = parser->dialect->counting ? take_keys(parser, chunk, &at, separator, last)
                                          : take_pairs(parser, chunk->data, &at, separator, last);
    if (at == end)
      return true;
    if (!read_record(parser, chunk, &at, failure))
      return false;
    while (separator <= last && *separator < at)
      separator++;
  }
}

static bool read_lines(struct parser *parser, const struct chunk *chunk, size_t at, size_t end,
                       struct failure *failure) {
  size_t first = parser->count;
  bool taken = take_lines(parser, chunk, at, end, failure);
  if (!chunk->columns.header_looks_like_data ||
      !header_is_among(&chunk->columns.header, chunk->data, parser->offsets + first,
                       parser->lengths + first, parser->count - first))
    return taken;
  /* One of these lines may repeat the header, which takes a look at all of its fields. */
  for (parser->count = first; at < end;)
    if (!read_record(parser, chunk, &at, failure))
      return false;
  return true;
}

static void read_words(struct parser *parser, const struct chunk *chunk, size_t at, size_t end) {
  parser->count += parser->scanner->split_words(chunk->data, (uint32_t)at, (uint32_t)end,
                                                parser->offsets + parser->count,
                                                parser->lengths + parser->count);
}

/* 0 if the next record has to be read alone. */
static size_t next_slice_size(const struct parser *parser, const struct chunk *chunk, size_t at) {
  if (parser->has_marks || chunk->format == FORMAT_CSV ||
      (chunk->format == FORMAT_TSV && !chunk->columns.plain))
    return 0;
  size_t left = chunk->size - at;
  return whole_records_size(chunk->format, parser->scanner, chunk->data + at,
                            left < SLICE_SIZE ? left : SLICE_SIZE);
}

bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure) {
  parser->has_marks = field_find_mark((struct field){chunk->data, chunk->size}) < chunk->size;
  for (size_t at = 0; at < chunk->size;) {
    size_t slice_size = next_slice_size(parser, chunk, at);
    if (slice_size == 0) {
      if (!read_record(parser, chunk, &at, failure))
        return false;
    } else if (chunk->format == FORMAT_WORDS) {
      read_words(parser, chunk, at, at + slice_size);
    } else if (!read_lines(parser, chunk, at, at + slice_size, failure)) {
      return false;
    }
    at += slice_size;
    bool is_full = parser->count >= BATCH_TUPLES || parser->copied_size >= BATCH_KEY_BYTES;
    if (is_full && !flush(parser, chunk, failure))
      return false;
  }
  return flush(parser, chunk, failure);
}

bool parser_find_columns(struct parser *parser, struct chunk *chunk, struct failure *failure) {
  struct row *row = &parser->row;
  while (chunk->format != FORMAT_WORDS && !chunk->columns.first_line && chunk->size) {
    size_t size = first_record_size(chunk->format, chunk->data, chunk->size);
    if (!split_without_marks(row, chunk->format, chunk->data, size, failure))
      return failure_locate(failure, chunk->file, chunk->line);
    if (!row_is_blank(row)) {
      chunk->columns.first_line = chunk->line;
      if (!columns_resolve(&chunk->columns, parser->dialect, chunk->format, row, failure))
        return failure_locate(failure, chunk->file, chunk->line);
      if (!parser->dialect->header)
        break;
    }
    size += size < chunk->size;
    chunk->line = line_at(parser, chunk, size);
    chunk->data += size;
    chunk->size -= size;
  }
  return true;
}
