#include "cli/records/parser_state.h"

void parser_begin_chunk(struct parser *parser, const struct chunk *chunk) {
  parser->has_marks = field_find_mark((struct field){chunk->data, chunk->size}) < chunk->size;
  parser->counted_size = parser->counted_lines = 0;
}

uint64_t parser_line_at(struct parser *parser, const struct chunk *chunk, size_t at) {
  if (at < parser->counted_size)
    parser->counted_size = parser->counted_lines = 0;
  parser->counted_lines += parser->scanner->count_byte(chunk->data + parser->counted_size,
                                                       at - parser->counted_size, '\n');
  parser->counted_size = at;
  return chunk->line + parser->counted_lines;
}

bool parser_pass_over(const struct parser *parser, const struct chunk *chunk, uint64_t line,
                      struct failure *failure) {
  failure_locate(failure, chunk->file, line);
  if (parser->dialect->bad_records)
    bad_records_add(parser->dialect->bad_records, failure);
  return parser->dialect->bad_records;
}

bool split_without_marks(struct row *row, struct syntax syntax, const uint8_t *data, size_t size,
                         struct failure *failure) {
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

bool parser_split(struct parser *parser, const struct chunk *chunk, size_t at, size_t size,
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

struct cell_rules parser_rules_for(const struct parser *parser, const struct chunk *chunk,
                                   size_t value) {
  const struct dialect *dialect = parser->dialect;
  struct number_style style = dialect->numbers;
  style.decimal_comma &= chunk->syntax.format != FORMAT_JSONL;
  /* Semicolons come with decimal commas, and so with points between thousands. */
  style.doubts_the_mark = chunk->syntax.delimiter == ';' && !style.decimal_comma && !style.decimals;
  return (struct cell_rules){dialect, &dialect->values[value], chunk->types[value], style,
                             .is_json = chunk->syntax.format == FORMAT_JSONL};
}
