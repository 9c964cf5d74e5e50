#include "cli/records/parser.h"

#include "cli/records/digits.h"
#include "cli/records/parser_state.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct parser *parser_open(const struct dialect *dialect, const struct scanner *scanner,
                           batch_sink *sink, void *user) {
  struct parser *parser = calloc(1, sizeof *parser);
  if (!parser)
    return NULL;
  parser->dialect = dialect;
  parser->scanner = scanner;
  parser->sink = sink;
  parser->user = user;
  row_init(&parser->row);
  parser->json = json_open(dialect);
  parser->batch = batch_new(dialect);
  if (parser->json && parser->batch)
    return parser;
  parser_close(parser);
  return NULL;
}

void parser_close(struct parser *parser) {
  if (!parser)
    return;
  row_free(&parser->row);
  json_close(parser->json);
  free(parser->batch);
  free(parser);
}

static bool copies_keys(const struct chunk *chunk) {
  return chunk->syntax.format == FORMAT_CSV || chunk->syntax.format == FORMAT_JSONL ||
         chunk->columns.key_count > 1;
}

static bool flush_rows(struct parser *parser, struct failure *failure) {
  ask_column columns[MAX_READ_COLUMNS];
  ask_rows rows;
  return !parser->batch->rows || (batch_take(parser->batch, columns, &rows, failure) &&
                                  parser->sink(parser->user, NULL, &rows, failure));
}

static bool flush_tuples(struct parser *parser, const struct chunk *chunk,
                         struct failure *failure) {
  bool has_values = chunk->syntax.format != FORMAT_WORDS && parser->dialect->value_count;
  ask_batch batch = {
      .size = sizeof batch,
      .count = parser->count,
      .keys = copies_keys(chunk) ? parser->copied_keys : chunk->data,
      .keys_size = (copies_keys(chunk) ? parser->copied_size : chunk->size) + SCAN_SLACK,
      .offsets = parser->offsets,
      .lengths = parser->lengths,
      .values = has_values ? parser->values : NULL,
      .times = parser->dialect->time ? parser->times : NULL,
  };
  parser->count = parser->copied_size = 0;
  return batch.count == 0 || parser->sink(parser->user, &batch, NULL, failure);
}

static void add_tuple(struct parser *parser, size_t offset, size_t length, int64_t value) {
  parser->offsets[parser->count] = (uint32_t)offset;
  parser->lengths[parser->count] = (uint32_t)length;
  parser->times[parser->count] = parser->batch->times[parser->batch->rows];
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

/* Without --agg, integers take the faster way, and the rest go to the batch. */
static bool add_key_and_value(struct parser *parser, const struct chunk *chunk,
                              struct failure *failure) {
  const struct row *row = &parser->row;
  const struct columns *columns = &chunk->columns;
  for (size_t i = 0; i < columns->key_count; i++)
    if (!row->fields[columns->keys[i]].bytes)
      return FAIL(failure,
                  "the field \"%.*s\" is missing or null; --key names the key, and only --agg "
                  "allows a null",
                  (int)json_field_name(parser->json, i).size,
                  json_field_name(parser->json, i).bytes);
  struct field fields[] = {row->fields[columns->keys[0]], row->fields[columns->values[0]]};
  const uint8_t *keys = copies_keys(chunk) ? parser->copied_keys : chunk->data;
  if (copies_keys(chunk))
    fields[0] =
        (struct field){keys + parser->copied_size,
                       copy_key(row, columns, (char *)parser->copied_keys + parser->copied_size)};
  if (fields[0].size > (size_t)most_key_size(parser->dialect))
    return FAIL(failure, "the key is longer than the limit of %d bytes",
                most_key_size(parser->dialect));
  int64_t value = 1;
  struct batch *batch = parser->batch;
  if (parser->dialect->value_count) {
    if (!batch_add_row(batch, fields, false, failure))
      return false;
    const struct batch_column *column = &batch->columns[1];
    if (column->is_null[batch->rows - 1] || column->rules.type != CELL_NUMBER ||
        !number_is_int64(&column->numbers[batch->rows - 1]))
      return true;
    value = (int64_t)column->numbers[--batch->rows].low;
    batch->copied_size -= fields[0].size;
  }
  parser->copied_size += copies_keys(chunk) ? fields[0].size : 0;
  add_tuple(parser, (size_t)(fields[0].bytes - keys), fields[0].size, value);
  return true;
}

static bool add_table_row(struct parser *parser, const struct chunk *chunk,
                          struct failure *failure) {
  const struct columns *columns = &chunk->columns;
  struct field fields[MAX_READ_COLUMNS];
  for (size_t i = 0; i < parser->batch->column_count; i++)
    fields[i] =
        parser->row.fields[i < columns->key_count ? columns->keys[i]
                                                  : columns->values[i - columns->key_count]];
  return batch_add_row(parser->batch, fields, chunk->syntax.format != FORMAT_JSONL, failure);
}

static bool may_be_header(const struct parser *parser, const struct columns *columns) {
  struct field time = parser->row.fields[columns->time];
  if (parser->dialect->time && time.size && isalpha(time.bytes[0]))
    return true;
  for (size_t i = 0; i < parser->dialect->value_count; i++) {
    struct field field = parser->row.fields[columns->values[i]];
    if (field.size && isalpha(field.bytes[0]))
      return true;
  }
  return false;
}

static bool add_row(struct parser *parser, const struct chunk *chunk, size_t at, size_t size,
                    struct failure *failure) {
  const struct row *row = &parser->row;
  const struct columns *columns = &chunk->columns;
  bool is_json = chunk->syntax.format == FORMAT_JSONL;
  bool is_first = at == 0 && chunk->line == columns->first_line && !is_json;
  if (!parser_split(parser, chunk, at, size, failure))
    return false;
  if (!row->count)
    return true;
  if (!is_json && !columns_check_width(columns, chunk->syntax.format, row, is_first, failure))
    return false;
  if (!(columns->header_looks_like_data && header_is_repeated(&columns->header, row)) &&
      (!parser->dialect->time ||
       batch_set_times(parser->batch, &row->fields[columns->time], 1, failure)) &&
      (parser->dialect->is_table ? add_table_row : add_key_and_value)(parser, chunk, failure))
    return true;
  if (header_is_repeated(&columns->header, row))
    return FAIL(failure, "this line repeats the header; name the files one by one instead of "
                         "joining them, or, if it is data, give --skip 1 in place of --header");
  if (is_first && may_be_header(parser, columns))
    failure_append(failure, "; give --header if this line is one");
  return false;
}

static bool add_word(struct parser *parser, size_t at, size_t size, struct failure *failure) {
  if (size > (size_t)most_key_size(parser->dialect))
    return FAIL(failure, "a word is longer than the limit of %d bytes",
                most_key_size(parser->dialect));
  if (size)
    add_tuple(parser, at, size, 1);
  return true;
}

/* Moves *at past the record and what ends it. A mark ends a word, as white space does. */
static bool read_record(struct parser *parser, const struct chunk *chunk, size_t *at,
                        struct failure *failure) {
  size_t size = first_record_size(chunk->syntax, chunk->data + *at, chunk->size - *at);
  size_t gap = 1;
  if (parser->has_marks && chunk->syntax.format == FORMAT_WORDS) {
    size_t mark = field_find_mark((struct field){chunk->data + *at, size});
    gap = mark < size ? MARK_SIZE : 1;
    size = mark;
  }
  bool added = chunk->syntax.format == FORMAT_WORDS ? add_word(parser, *at, size, failure)
                                                    : add_row(parser, chunk, *at, size, failure);
  if (!added && !parser_pass_over(parser, chunk, parser_line_at(parser, chunk, *at), failure))
    return false;
  *at += size + gap;
  return true;
}

/* ---- A slice at a time: words, and lines of a key and a value ----------------------------- */

static bool parse_other_integer(const struct parser *parser, const uint8_t *text, size_t size,
                                int64_t *value) {
  struct number_style style = parser->dialect->numbers;
  ask_number number;
  if (number_read(text, size, style, &number) != NUMBER_OK ||
      !number_shift(&number, style.decimals))
    return false;
  *value = (int64_t)number.low;
  return number_is_int64(&number);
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
  unsigned decimals = parser->dialect->numbers.decimals;
  size_t count = parser->count, start = *at;
  for (; separator < last; separator += 2, count++) {
    size_t tab = separator[0], end = separator[1];
    if (data[tab] != '\t' || data[end] != '\n')
      break;
    const uint8_t *text = data + tab + 1;
    size_t size = end - tab - 1 - (data[end - 1] == '\r');
    int64_t *value = &parser->values[count];
    if (__builtin_expect(decimals || !parse_short_integer(text, size, value), 0) &&
        !parse_other_integer(parser, text, size, value))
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
  const uint32_t *separator = parser->grid.ends;
  size_t found = parser->scanner->find_separators(chunk->data, (uint32_t)at, (uint32_t)end, '\t',
                                                  '\t', parser->grid.ends);
  const uint32_t *last = separator + found - 1;
  if (parser->scanner->read_short_pairs && parser->dialect->numbers.decimals == 0)
    separator = take_groups(parser, chunk->data, &at, separator, last);
  for (;;) {
    separator = parser->dialect->value_count ? take_pairs(parser, chunk->data, &at, separator, last)
                                             : take_keys(parser, chunk, &at, separator, last);
    if (at == end)
      return true;
    if (!read_record(parser, chunk, &at, failure))
      return false;
    while (separator <= last && *separator < at)
      separator++;
  }
}

static bool read_records(struct parser *parser, const struct chunk *chunk, size_t at, size_t end,
                         struct failure *failure) {
  while (at < end)
    if (!read_record(parser, chunk, &at, failure))
      return false;
  return true;
}

static bool read_lines(struct parser *parser, const struct chunk *chunk, size_t at, size_t end,
                       struct failure *failure) {
  size_t first = parser->count, first_row = parser->batch->rows,
         copied = parser->batch->copied_size;
  bool taken = take_lines(parser, chunk, at, end, failure);
  if (!chunk->columns.header_looks_like_data ||
      !header_is_among(&chunk->columns.header, chunk->data, parser->offsets + first,
                       parser->lengths + first, parser->count - first))
    return taken;
  /* One of these lines may repeat the header, which takes a look at all of its fields. */
  parser->count = first;
  parser->batch->rows = first_row;
  parser->batch->copied_size = copied;
  return read_records(parser, chunk, at, end, failure);
}

static void read_words(struct parser *parser, const struct chunk *chunk, size_t at, size_t end) {
  parser->count += parser->scanner->split_words(chunk->data, (uint32_t)at, (uint32_t)end,
                                                parser->offsets + parser->count,
                                                parser->lengths + parser->count);
}

/* 0 if the next record has to be read alone. */
static size_t next_slice_size(const struct parser *parser, const struct chunk *chunk, size_t at) {
  const struct dialect *dialect = parser->dialect;
  enum format format = chunk->syntax.format;
  /* read_lines() may read a slice twice, and so would count its bad records twice. */
  bool has_pairs = format == FORMAT_TSV && chunk->columns.plain && !dialect->null_mark &&
                   !(dialect->bad_records && chunk->columns.header_looks_like_data) &&
                   (!dialect->value_count || chunk->types[0] == CELL_NUMBER);
  if (parser->has_marks || format == FORMAT_JSONL ||
      (format != FORMAT_WORDS && !dialect->is_table && !has_pairs))
    return 0;
  return whole_records_size(chunk->syntax, parser->scanner, chunk->data + at,
                            MIN(chunk->size - at, SLICE_SIZE));
}

static bool read_slice(struct parser *parser, const struct chunk *chunk, size_t at, size_t end,
                       struct failure *failure) {
  if (chunk->syntax.format == FORMAT_WORDS)
    read_words(parser, chunk, at, end);
  else if (!parser->dialect->is_table)
    return read_lines(parser, chunk, at, end, failure);
  else if (!grid_read(&parser->grid, parser->scanner, chunk, at, end, parser->batch))
    return read_records(parser, chunk, at, end, failure);
  return true;
}

bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure) {
  parser_begin_chunk(parser, chunk);
  for (size_t i = 0; i < parser->dialect->value_count; i++)
    parser->batch->columns[parser->batch->key_count + i].rules = parser_rules_for(parser, chunk, i);
  for (size_t at = 0; at < chunk->size;) {
    size_t slice_size = next_slice_size(parser, chunk, at);
    if (slice_size ? !read_slice(parser, chunk, at, at + slice_size, failure)
                   : !read_record(parser, chunk, &at, failure))
      return false;
    at += slice_size;
    bool is_full = parser->count >= BATCH_TUPLES || parser->copied_size >= BATCH_KEY_BYTES;
    if ((is_full && !flush_tuples(parser, chunk, failure)) ||
        (batch_is_full(parser->batch) && !flush_rows(parser, failure)))
      return false;
  }
  parser_check_findings_early(parser);
  return flush_tuples(parser, chunk, failure) && flush_rows(parser, failure);
}
