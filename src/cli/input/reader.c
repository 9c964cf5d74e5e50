#include "cli/input/reader.h"

#include <stdlib.h>
#include <string.h>

struct reader {
  const char *const *paths;
  size_t paths_left;
  const struct dialect *dialect;
  const struct scanner *scanner;
  const struct watch *watch;
  struct findings *findings;
  uint64_t bytes_of_closed_files;
  const char *first_file; /* The first that has a header, which the others' must match. */
  struct header first_header;

  bool is_open;
  struct source source;
  struct chunk next; /* All but its data. */
  uint64_t lines_to_skip;
  bool has_first_line, has_cr_line_ends;
  size_t carried_size;
  uint8_t carried[MAX_RECORD_SIZE + READ_SIZE]; /* The start of a record that the last read cut. */
};

struct reader *reader_open(const char *const *paths, size_t path_count,
                           const struct dialect *dialect, const struct scanner *scanner,
                           const struct watch *watch, struct findings *findings) {
  struct reader *reader = calloc(1, sizeof *reader);
  if (!reader)
    return NULL;
  reader->paths = paths;
  reader->paths_left = path_count;
  reader->dialect = dialect;
  reader->scanner = scanner;
  reader->watch = watch;
  reader->findings = findings;
  for (size_t i = 0; i < dialect->value_count; i++)
    reader->next.types[i] =
        dialect->values[i].is_summed ? CELL_NUMBER : dialect->values[i].given_type;
  return reader;
}

static void close_file(struct reader *reader) {
  reader->bytes_of_closed_files += reader->source.bytes_read;
  source_close(&reader->source);
  reader->is_open = false;
}

void reader_close(struct reader *reader) {
  if (reader && reader->is_open)
    close_file(reader);
  free(reader);
}

const enum cell_type *reader_types(const struct reader *reader) {
  return reader->next.types;
}

const struct header *reader_header(const struct reader *reader) {
  return reader->first_file ? &reader->first_header : NULL;
}

uint64_t reader_bytes_read(const struct reader *reader) {
  return reader->bytes_of_closed_files + (reader->is_open ? reader->source.bytes_read : 0);
}

static bool open_next_file(struct reader *reader, struct failure *failure) {
  const struct dialect *dialect = reader->dialect;
  const char *path = *reader->paths++;
  reader->paths_left--;
  struct chunk *next = &reader->next;
  enum format format = format_of_file(dialect->format, path);
  next->syntax = (struct syntax){format, format != FORMAT_CSV ? '\t'
                                         : dialect->delimiter ? (uint8_t)dialect->delimiter
                                                              : ','};
  next->is_guessed =
      format == FORMAT_CSV ? !dialect->delimiter : !dialect->format && !format_by_name(path);
  next->file = source_name(path);
  next->line = 1;
  next->columns = (struct columns){0};
  reader->has_first_line = reader->has_cr_line_ends = false;
  reader->lines_to_skip = dialect->skip;
  reader->is_open = source_open(&reader->source, path, dialect->encoding, reader->watch, failure);
  return reader->is_open;
}

/* Removes the lines of --skip, and returns the size that is left. */
static size_t drop_preamble(struct reader *reader, uint8_t *buffer, size_t size) {
  size_t dropped = 0;
  for (; reader->lines_to_skip; reader->lines_to_skip--, reader->next.line++) {
    const uint8_t *line_feed = memchr(buffer + dropped, '\n', size - dropped);
    if (!line_feed)
      break;
    dropped = (size_t)(line_feed - buffer) + 1;
  }
  if (dropped)
    memmove(buffer, buffer + dropped, size - dropped);
  return size - dropped;
}

/* Spreadsheets name their delimiter in a first line such as sep=; */
static void read_first_line(struct reader *reader, uint8_t *buffer, size_t size, bool is_all) {
  struct chunk *next = &reader->next;
  struct field line = field_skip_marks((struct field){buffer, size});
  bool names_delimiter = (next->syntax.format == FORMAT_CSV || next->is_guessed) && line.size > 5 &&
                         strncasecmp((const char *)line.bytes, "sep=", 4) == 0 &&
                         !strchr("\"\r\n", line.bytes[4]) &&
                         (line.bytes[5] == '\n' || line.bytes[5] == '\r');
  if (names_delimiter) {
    next->syntax = (struct syntax){FORMAT_CSV, line.bytes[4]};
    next->is_guessed = false;
    reader->lines_to_skip += !reader->lines_to_skip;
  }
  reader->has_cr_line_ends = has_cr_line_ends(next->syntax, buffer, size, is_all);
  reader->has_first_line = is_all || reader->has_cr_line_ends ||
                           next->syntax.format == FORMAT_WORDS || memchr(buffer, '\n', size);
  reader->findings->has_quoting |=
      next->syntax.format == FORMAT_CSV || next->syntax.format == FORMAT_JSONL;
}

/* Reads until a record is whole or the file ends, and carries the rest over. */
static bool fill(struct reader *reader, uint8_t *buffer, size_t *whole, struct failure *failure) {
  size_t size = reader->carried_size;
  memcpy(buffer, reader->carried, size);
  for (bool at_end = false;;) {
    if (!reader->has_first_line)
      read_first_line(reader, buffer, size, at_end || size > MAX_RECORD_SIZE);
    if (reader->has_cr_line_ends)
      convert_cr_line_ends(reader->next.syntax, buffer, size);
    size = drop_preamble(reader, buffer, size);
    struct syntax syntax =
        reader->lines_to_skip ? (struct syntax){FORMAT_TSV, '\t'} : reader->next.syntax;
    size_t limit = syntax.format == FORMAT_WORDS ? ASK_MAX_KEY_SIZE : MAX_RECORD_SIZE;
    /* Only the first record can be longer than one read. */
    if (size > limit && first_record_size(syntax, buffer, size) > limit)
      return refuse_long_record(syntax.format, failure);
    if (at_end) {
      close_file(reader);
      *whole = size = reader->lines_to_skip ? 0 : size;
      break;
    }
    if ((*whole = whole_records_size(syntax, reader->scanner, buffer, size)))
      break;
    size_t got;
    if (!source_read(&reader->source, buffer + size, READ_SIZE, &got, failure))
      return false;
    size += got;
    at_end = got == 0;
  }
  reader->carried_size = size - *whole;
  memcpy(reader->carried, buffer + *whole, reader->carried_size);
  return true;
}

static bool check_header(struct reader *reader, const struct chunk *chunk,
                         struct failure *failure) {
  const struct header *header = &chunk->columns.header;
  if (header->count && !reader->first_file) {
    reader->first_file = chunk->file;
    reader->first_header = *header;
  }
  return !header->count ||
         header_check_same(header, &reader->first_header, reader->first_file, failure) ||
         failure_locate(failure, chunk->file, chunk->columns.first_line);
}

bool reader_next(struct reader *reader, struct parser *parser, uint8_t *buffer, struct chunk *chunk,
                 struct failure *failure) {
  *chunk = (struct chunk){0};
  while (chunk->size == 0 && (reader->is_open || reader->paths_left)) {
    if (!reader->is_open && !open_next_file(reader, failure))
      return false;
    size_t size = 0;
    if (!fill(reader, buffer, &size, failure))
      return failure_locate(failure, reader->next.file, reader->next.line);
    *chunk = reader->next;
    chunk->data = buffer;
    chunk->size = size;
    reader->next.line += reader->scanner->count_byte(buffer, size, '\n');
    if (!parser_find_columns(parser, chunk, &reader->findings->headings, failure) ||
        !check_header(reader, chunk, failure))
      return false;
    parser_find_types(parser, chunk);
    reader->next.columns = chunk->columns;
    memcpy(reader->next.types, chunk->types, sizeof chunk->types);
  }
  return true;
}
