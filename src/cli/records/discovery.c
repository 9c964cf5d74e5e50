#include "cli/records/discovery.h"

#include "cli/records/parser_state.h"

#include <string.h>
#include <sys/param.h>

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

/* The row in hand, of this size, has only text or empty cells, and below one of its texts the next
 * cell that is not empty is a number, a date or the like. */
static bool looks_like_header(struct parser *parser, const struct chunk *chunk, size_t size) {
  enum { MOST_ROWS = 100 };
  struct row *row = &parser->row;
  bool is_open[MAX_COLUMNS] = {0};
  for (size_t i = 0; i < row->count; i++)
    if ((is_open[i] = row->fields[i].size) && !cell_is_text(parser->dialect, row->fields[i]))
      return false;
  for (size_t at = size + 1, rows = 0; at < chunk->size && rows < MOST_ROWS;
       at += size + 1, rows++) {
    size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
    if (!split_without_marks(row, chunk->syntax, chunk->data + at, size, &(struct failure){0}))
      return false;
    for (size_t i = 0; i < row->count; i++) {
      if (is_open[i] && field_trim(row->fields[i]).size &&
          !cell_is_text(parser->dialect, row->fields[i]))
        return true;
      is_open[i] &= !field_trim(row->fields[i]).size;
    }
  }
  return false;
}

static void vote_on_width(struct parser *parser, struct chunk *chunk) {
  struct failure ignored;
  parser_begin_chunk(parser, chunk);
  for (size_t at = 0, size;
       at < chunk->size && columns_need_votes(&chunk->columns, parser->dialect); at += size + 1) {
    size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
    if (parser_split(parser, chunk, at, size, &ignored) && parser->row.count)
      columns_vote(&chunk->columns, &parser->row, parser_line_at(parser, chunk, at));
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
    if (first == FIRST_IS_BAD && !parser_pass_over(parser, chunk, chunk->line, failure))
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
  parser_begin_chunk(parser, chunk);
  struct failure ignored;
  size_t leads[ASK_MAX_COLUMNS] = {0};
  for (size_t at = 0, size; open && at < chunk->size; at += size + 1) {
    size = first_record_size(chunk->syntax, chunk->data + at, chunk->size - at);
    if (!parser_split(parser, chunk, at, size, &ignored))
      continue;
    for (uint64_t left = open; left; left &= left - 1) {
      size_t i = (size_t)__builtin_ctzll(left), column = chunk->columns.values[i];
      struct cell_rules rules = parser_rules_for(parser, chunk, i);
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
