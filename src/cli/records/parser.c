#include "cli/records/parser.h"

#include "cli/records/digits.h"
#include "cli/records/grid.h"
#include "cli/records/json.h"
#include "cli/system.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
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

  size_t counted_size; /* Of the chunk's start, which has so many line feeds. */
  uint64_t counted_lines;

  uint64_t json_lines;
  struct json *json;
  struct batch *batch; /* All of a table's rows, and otherwise those whose value is no integer. */

  size_t count;
  uint32_t offsets[BATCH_CAPACITY];
  uint32_t lengths[BATCH_CAPACITY];
  int64_t values[BATCH_CAPACITY];
  int64_t times[BATCH_CAPACITY];
  struct grid grid;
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

static void begin_chunk(struct parser *parser, const struct chunk *chunk) {
  parser->has_marks = field_find_mark((struct field){chunk->data, chunk->size}) < chunk->size;
  parser->counted_size = parser->counted_lines = 0;
}

static uint64_t line_at(struct parser *parser, const struct chunk *chunk, size_t at) {
  if (at < parser->counted_size)
    parser->counted_size = parser->counted_lines = 0;
  parser->counted_lines += parser->scanner->count_byte(chunk->data + parser->counted_size,
                                                       at - parser->counted_size, '\n');
  parser->counted_size = at;
  return chunk->line + parser->counted_lines;
}

/* Returns whether reading goes on. */
static bool pass_over(const struct parser *parser, const struct chunk *chunk, uint64_t line,
                      struct failure *failure) {
  failure_locate(failure, chunk->file, line);
  if (parser->dialect->bad_records)
    bad_records_add(parser->dialect->bad_records, failure);
  return parser->dialect->bad_records;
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

/* A mark begins a line after `cat`, and a later field after `paste`. */
static bool split_without_marks(struct row *row, struct syntax syntax, const uint8_t *data,
                                size_t size, struct failure *failure) {
  struct field record = field_skip_marks((struct field){data, size});
  if (!row_split(row, syntax, record.bytes, record.size, failure))
    return false;
  for (size_t i = 0; i < row->count; i++)
    row->fields[i] = field_skip_marks(row->fields[i]);
  /* With more columns, two lines that have run together show by their width. */
  if (row->count == 1 && field_find_mark(row->fields[0]) + MARK_SIZE < row->fields[0].size)
    return FAIL(failure, "a byte-order mark stands inside the line, as when a file with no last "
                         "line end is joined to another; name the files one by one");
  return true;
}

/* Leaves a blank row with no fields. */
static bool split(struct parser *parser, const struct chunk *chunk, size_t at, size_t size,
                  struct failure *failure) {
  struct row *row = &parser->row;
  if (chunk->syntax.format == FORMAT_JSONL) {
    struct field line = {chunk->data + at, size};
    bool is_split = json_split(parser->json, parser->has_marks ? field_skip_marks(line) : line,
                               chunk->columns.may_skim, row, failure);
    parser->json_lines += is_split && row->count;
    return is_split;
  }
  if (!(parser->has_marks ? split_without_marks : row_split)(row, chunk->syntax, chunk->data + at,
                                                             size, failure))
    return false;
  row->count = row_is_blank(row) ? 0 : row->count;
  return true;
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
  if (!split(parser, chunk, at, size, failure))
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
  if (!added && !pass_over(parser, chunk, line_at(parser, chunk, *at), failure))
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

static struct cell_rules rules_for(const struct parser *parser, const struct chunk *chunk,
                                   size_t value) {
  const struct dialect *dialect = parser->dialect;
  struct number_style style = dialect->numbers;
  style.decimal_comma &= chunk->syntax.format != FORMAT_JSONL;
  /* Semicolons come with decimal commas, and so with points between thousands. */
  style.doubts_the_mark = chunk->syntax.delimiter == ';' && !style.decimal_comma && !style.decimals;
  return (struct cell_rules){dialect, &dialect->values[value], chunk->types[value], style,
                             .is_json = chunk->syntax.format == FORMAT_JSONL};
}

static bool check_json_fields(const struct parser *parser, const struct parsed *all,
                              struct failure *failure) {
  for (size_t i = 0; all->has_json && i < json_field_count(parser->json); i++)
    if (!all->has_json_field[i])
      return FAIL(failure,
                  "no line%s has the field \"%.*s\"; check its case, and name a field within an "
                  "object as a.b",
                  parser->dialect->bad_records ? " so far" : "",
                  (int)json_field_name(parser->json, i).size,
                  json_field_name(parser->json, i).bytes);
  return true;
}

static void warn_of_json_fields(const struct parser *parser, const struct parsed *all) {
  struct failure failure;
  if (!atomic_exchange(&parser->dialect->bad_records->has_checked_fields, true) &&
      !check_json_fields(parser, all, &failure))
    say_without_waiting("ask: warning: ", failure.text);
}

/* A stream has no end at which to tell of a name that is mistyped. */
static void check_json_fields_early(const struct parser *parser) {
  enum { ENOUGH_LINES = 10 };
  struct parsed so_far = {0};
  if (!parser->dialect->bad_records || parser->json_lines < ENOUGH_LINES)
    return;
  parser_add_findings(parser, &so_far);
  warn_of_json_fields(parser, &so_far);
}

bool parser_read(struct parser *parser, const struct chunk *chunk, struct failure *failure) {
  begin_chunk(parser, chunk);
  for (size_t i = 0; i < parser->dialect->value_count; i++)
    parser->batch->columns[parser->batch->key_count + i].rules = rules_for(parser, chunk, i);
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
  check_json_fields_early(parser);
  return flush_tuples(parser, chunk, failure) && flush_rows(parser, failure);
}

static void copy_headings(const struct parser *parser, const struct columns *columns,
                          struct headings *headings) {
  for (size_t i = 0; i < columns->key_count + parser->dialect->value_count && !headings->of[i];
       i++) {
    struct field heading = field_trim(
        parser->row.fields[i < columns->key_count ? columns->keys[i]
                                                  : columns->values[i - columns->key_count]]);
    headings->of[i] = strndup((const char *)heading.bytes, MIN(heading.size, ASK_MAX_NAME_SIZE));
  }
}

/* Its fields come in the order in which they were asked for. */
static void set_json_columns(const struct parser *parser, struct chunk *chunk) {
  struct columns *columns = &chunk->columns;
  *columns =
      (struct columns){chunk->line, .key_count = json_key_count(parser->json), .may_skim = true};
  columns->time = columns->key_count + parser->dialect->value_count;
  for (size_t i = 0; i < columns->time; i++)
    *(i < columns->key_count ? &columns->keys[i] : &columns->values[i - columns->key_count]) = i;
}

static bool is_text(const struct parser *parser, struct field field) {
  struct cell_rules rules = {parser->dialect, &(struct value_column){0},
                             .numbers = parser->dialect->numbers};
  return cell_type_of(&rules, field) == CELL_TEXT;
}

/* The row in hand, of this size, has only text, and the next has a number or a date. */
static bool looks_like_header(struct parser *parser, const struct chunk *chunk, size_t size) {
  struct row *row = &parser->row;
  size_t at = MIN(size + 1, chunk->size), texts = 0;
  for (size_t i = 0; i < row->count; i++)
    if (!is_text(parser, row->fields[i]))
      return false;
  size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
  if (!split_without_marks(row, chunk->syntax, chunk->data + at, size, &(struct failure){0}))
    return false;
  for (size_t i = 0; i < row->count; i++)
    texts += !row->fields[i].size || is_text(parser, row->fields[i]);
  return texts < row->count;
}

static void vote_on_width(struct parser *parser, struct chunk *chunk) {
  struct failure ignored;
  begin_chunk(parser, chunk);
  for (size_t at = 0, size;
       at < chunk->size && columns_need_votes(&chunk->columns, parser->dialect); at += size + 1) {
    size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
    if (split(parser, chunk, at, size, &ignored) && parser->row.count)
      columns_vote(&chunk->columns, &parser->row, line_at(parser, chunk, at));
  }
}

enum first_row { FIRST_IS_BLANK, FIRST_IS_BAD, FIRST_IS_FATAL, FIRST_IS_HEADER, FIRST_IS_DATA };

static enum first_row read_first_row(struct parser *parser, struct chunk *chunk, size_t size,
                                     struct failure *failure) {
  const struct dialect *dialect = parser->dialect;
  struct row *row = &parser->row;
  enum first_row bad = dialect->header ? FIRST_IS_FATAL : FIRST_IS_BAD;
  if (!split_without_marks(row, chunk->syntax, chunk->data, size, failure))
    return bad;
  if (row_is_blank(row))
    return FIRST_IS_BLANK;
  if (chunk->is_guessed && !columns_check_guess(dialect, chunk->syntax.format, row, failure))
    return bad;
  struct columns columns = {.first_line = chunk->line};
  if (!columns_resolve(&columns, dialect, chunk->syntax.format, row, failure))
    return FIRST_IS_FATAL;
  if (dialect->may_have_header && looks_like_header(parser, chunk, size)) {
    failure_set(failure, "this line looks like a header; give --header or --no-header");
    return bad;
  }
  chunk->columns = columns;
  return dialect->header ? FIRST_IS_HEADER : FIRST_IS_DATA;
}

bool parser_find_columns(struct parser *parser, struct chunk *chunk, struct headings *headings,
                         struct failure *failure) {
  if (chunk->syntax.format == FORMAT_JSONL)
    set_json_columns(parser, chunk);
  while (chunk->syntax.format != FORMAT_WORDS && !chunk->columns.first_line && chunk->size) {
    size_t size = first_record_size(chunk->syntax, chunk->data, chunk->size);
    enum first_row first = read_first_row(parser, chunk, size, failure);
    if (first == FIRST_IS_DATA)
      break;
    if (first == FIRST_IS_FATAL)
      return failure_locate(failure, chunk->file, chunk->line);
    if (first == FIRST_IS_BAD && !pass_over(parser, chunk, chunk->line, failure))
      return false;
    if (first == FIRST_IS_HEADER)
      copy_headings(parser, &chunk->columns, headings);
    size += size < chunk->size;
    chunk->line += parser->scanner->count_byte(chunk->data, size, '\n');
    chunk->data += size;
    chunk->size -= size;
  }
  if (columns_need_votes(&chunk->columns, parser->dialect))
    vote_on_width(parser, chunk);
  return true;
}

/* A column is of the type of its first clear value. One that is only counted is text if any of the
 * chunk's values is. A bad record is left for parser_read() to report.
 *
 * A stream's types must not hang on where a sender happens to start, so they are numbers unless
 * --type says otherwise. That leaves only the kind of a date, which the chunk's dates vote on. */
void parser_find_types(struct parser *parser, struct chunk *chunk) {
  const struct dialect *dialect = parser->dialect;
  uint64_t open = 0;
  for (size_t i = 0; i < dialect->value_count && chunk->syntax.format != FORMAT_WORDS; i++) {
    if (dialect->bad_records && chunk->types[i] == CELL_UNKNOWN)
      chunk->types[i] = CELL_NUMBER;
    open |= (uint64_t)(chunk->types[i] == CELL_UNKNOWN || chunk->types[i] == CELL_DATE) << i;
  }
  if (!open)
    return;
  begin_chunk(parser, chunk);
  struct failure ignored;
  size_t leads[ASK_MAX_COLUMNS] = {0};
  for (size_t at = 0, size; open && at < chunk->size; at += size + 1) {
    size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
    if (!split(parser, chunk, at, size, &ignored))
      continue;
    for (uint64_t left = open; left; left &= left - 1) {
      size_t i = (size_t)__builtin_ctzll(left), column = chunk->columns.values[i];
      struct cell_rules rules = rules_for(parser, chunk, i);
      rules.type = dialect->bad_records ? CELL_DATE : rules.type;
      enum cell_type type = column < parser->row.count
                                ? cell_type_of(&rules, parser->row.fields[column])
                                : CELL_UNKNOWN;
      if (!type)
        continue;
      chunk->types[i] = leads[i] ? chunk->types[i] : type;
      if (dialect->bad_records)
        leads[i] = type == chunk->types[i] ? leads[i] + 1 : leads[i] - 1;
      else if (rules.column->is_ordered || rules.column->given_type || type == CELL_TEXT)
        open &= ~(UINT64_C(1) << i);
    }
  }
}

void parser_add_findings(const struct parser *parser, struct parsed *all) {
  all->cells.marks |= parser->batch->evidence.marks;
  all->cells.stray_texts |= parser->batch->evidence.stray_texts;
  all->has_json |= parser->json_lines > 0;
  for (size_t i = 0; i < json_field_count(parser->json); i++)
    all->has_json_field[i] |= json_has_seen(parser->json, i);
}

bool parser_check_findings(const struct parser *parser, const struct parsed *all,
                           const enum cell_type *types, struct failure *failure) {
  if (parser->dialect->bad_records) {
    warn_of_json_fields(parser, all);
    return true;
  }
  if (!check_json_fields(parser, all, failure))
    return false;
  for (size_t i = 0; parser->dialect->is_table && i < parser->dialect->value_count; i++) {
    const char *name = parser->dialect->values[i].name;
    if (all->cells.marks >> i & 1 &&
        (types[i] == CELL_UNKNOWN || types[i] == CELL_TEXT || all->cells.stray_texts >> i & 1))
      return FAIL(failure,
                  "it is unclear whether NA, NULL and the like are nulls or text in column %s; "
                  "give --type %s=number, date or text",
                  name, name);
  }
  return true;
}
