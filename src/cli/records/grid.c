#include "cli/records/grid.h"

#include <string.h>

struct slice {
  const uint8_t *data;
  const uint32_t *ends; /* ends[-1] is just before the first field. */
  size_t width, rows;
  bool has_quotes, has_doubled_quotes, has_returns;
};

/* Keeps the separators outside quotes. Returns 0 unless all quotes enclose whole fields. */
static size_t drop_quoted(struct slice *slice, uint32_t *ends, size_t count) {
  const uint8_t *data = slice->data;
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    if (data[ends[i]] == '"') {
      if (ends[i] != (ends + kept)[-1] + 1)
        return 0;
      for (i++; i + 1 < count && (data[ends[i]] != '"' || data[ends[i] + 1] == '"'); i++) {
        slice->has_doubled_quotes |= data[ends[i]] == '"';
        i += data[ends[i]] == '"';
      }
      uint32_t after = i + 1 < count ? ends[i++] + 1 : 0;
      if (!after || ends[i] != after + (data[after] == '\r' && data[after + 1] == '\n'))
        return 0;
    }
    ends[kept++] = ends[i];
  }
  return kept;
}

static bool is_blank(const uint8_t *at, const uint8_t *end, uint8_t delimiter) {
  while (at < end && (*at <= ' ' || *at == delimiter || *at == '"'))
    at++;
  return at == end;
}

static bool may_repeat_header(const struct header *header, const struct slice *slice,
                              const uint32_t *ends) {
  uint64_t outlines = 0;
  for (size_t i = 0; i < slice->width; i++) {
    const uint8_t *first = slice->data + (uint32_t)((ends + i)[-1] + 1),
                  *end = slice->data + ends[i];
    end -= end > first && end[-1] == '\r';
    size_t quotes = slice->has_quotes && *first == '"';
    outlines += header_outline((struct field){first + quotes, (size_t)(end - first) - 2 * quotes});
  }
  return outlines == header->all.outline;
}

/* Each row must have the same number of fields, and be neither blank nor the header again. */
static bool has_ordinary_rows(struct slice *slice, const struct chunk *chunk, size_t returns) {
  const uint8_t *data = slice->data;
  const uint32_t *ends = slice->ends;
  size_t returns_at_ends = 0;
  for (size_t row = 0; row < slice->rows; row++, ends += slice->width) {
    const uint8_t *first = data + (uint32_t)(ends[-1] + 1), *end = data + ends[slice->width - 1];
    if (*end != '\n' || is_blank(first, end, chunk->syntax.delimiter) ||
        (chunk->columns.header_looks_like_data &&
         may_repeat_header(&chunk->columns.header, slice, ends)))
      return false;
    returns_at_ends += end[-1] == '\r';
  }
  slice->has_returns = returns;
  return returns == returns_at_ends;
}

static bool cut_column(const struct slice *slice, size_t column, struct field *fields) {
  const uint32_t *end = slice->ends + column;
  for (size_t row = 0; row < slice->rows; row++, end += slice->width)
    fields[row] = (struct field){slice->data + (uint32_t)(end[-1] + 1), *end - end[-1] - 1};
  for (size_t row = 0; slice->has_returns && column + 1 == slice->width && row < slice->rows; row++)
    fields[row].size -= fields[row].bytes[(ptrdiff_t)fields[row].size - 1] == '\r';
  for (size_t row = 0; slice->has_quotes && row < slice->rows; row++) {
    size_t quotes = *fields[row].bytes == '"';
    fields[row] = (struct field){fields[row].bytes + quotes, fields[row].size - 2 * quotes};
    if (slice->has_doubled_quotes && memchr(fields[row].bytes, '"', fields[row].size))
      return false;
  }
  return true;
}

bool grid_read(struct grid *grid, const struct scanner *scanner, const struct chunk *chunk,
               size_t from, size_t to, struct batch *batch) {
  const struct columns *columns = &chunk->columns;
  const uint8_t *first = chunk->data + from;
  uint32_t *ends = grid->ends + 1;
  struct slice slice = {chunk->data, ends, columns->most,
                        .has_quotes =
                            chunk->syntax.format == FORMAT_CSV && memchr(first, '"', to - from)};
  ends[-1] = (uint32_t)from - 1;
  size_t count =
      scanner->find_separators(chunk->data, (uint32_t)from, (uint32_t)to, chunk->syntax.delimiter,
                               slice.has_quotes ? '"' : '\n', ends);
  count = slice.has_quotes ? drop_quoted(&slice, ends, count) : count;
  slice.rows = count / slice.width;
  size_t lines = scanner->count_byte(first, to - from, '\n');
  if (!columns_have_one_width(columns) || count != lines * slice.width ||
      !has_ordinary_rows(&slice, chunk, scanner->count_byte(first, to - from, '\r')))
    return false;
  struct failure ignored;
  for (size_t i = 0; i < batch->column_count; i++) {
    size_t column = i < batch->key_count ? columns->keys[i] : columns->values[i - batch->key_count];
    if (!cut_column(&slice, column, grid->fields) ||
        !batch_set_column(batch, i, grid->fields, slice.rows, &ignored))
      return false;
  }
  if (batch->dialect->time && (!cut_column(&slice, columns->time, grid->fields) ||
                               !batch_set_times(batch, grid->fields, slice.rows, &ignored)))
    return false;
  batch->rows += slice.rows;
  return true;
}
