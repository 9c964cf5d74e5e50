#include "cli/input/reader.h"

#include <stdlib.h>
#include <string.h>

struct reader {
  const char *const *paths;
  size_t paths_left;
  const struct dialect *dialect;
  const struct scanner *scanner;
  const struct watch *watch;
  uint64_t bytes_of_closed_files;
  const char *first_file; /* The first that has a header, which the others' must match. */
  struct header first_header;

  bool is_open;
  struct source source;
  struct chunk next; /* All but its data. */
  uint64_t lines_to_skip;
  size_t carried_size;
  uint8_t carried[READ_SIZE]; /* The start of a record that the last read cut. */
};

struct reader *reader_open(const char *const *paths, size_t path_count,
                           const struct dialect *dialect, const struct scanner *scanner,
                           const struct watch *watch) {
  struct reader *reader = calloc(1, sizeof *reader);
  if (!reader)
    return NULL;
  reader->paths = paths;
  reader->paths_left = path_count;
  reader->dialect = dialect;
  reader->scanner = scanner;
  reader->watch = watch;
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
  reader->next = (struct chunk){
      .format = format_of_file(dialect->format, path), .file = source_name(path), .line = 1};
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

/* A file whose lines end in CR alone would pass for one long line. */
static bool has_only_cr_line_ends(const struct reader *reader, const uint8_t *buffer, size_t size) {
  return reader->next.format != FORMAT_WORDS && reader->next.line == 1 && size > 0 &&
         !memchr(buffer, '\n', size) && memchr(buffer, '\r', size - 1);
}

/* Reads until a record is whole or the file ends, and carries the rest over. */
static bool fill(struct reader *reader, uint8_t *buffer, size_t *whole, struct failure *failure) {
  size_t size = reader->carried_size;
  memcpy(buffer, reader->carried, size);
  for (bool at_end = false;;) {
    size = drop_preamble(reader, buffer, size);
    enum format format = reader->lines_to_skip ? FORMAT_TSV : reader->next.format;
    size_t limit = format == FORMAT_WORDS ? ASK_MAX_KEY_SIZE : MAX_RECORD_SIZE;
    /* Only the first record can be longer than one read. */
    bool too_long = size > limit && first_record_size(format, buffer, size) > limit;
    if ((too_long || at_end) && has_only_cr_line_ends(reader, buffer, size))
      return refuse_lone_cr(failure);
    if (too_long)
      return refuse_long_record(format, failure);
    if (at_end) {
      close_file(reader);
      *whole = size = reader->lines_to_skip ? 0 : size;
      break;
    }
    if ((*whole = whole_records_size(format, reader->scanner, buffer, size)))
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
    if (!parser_find_columns(parser, chunk, failure) || !check_header(reader, chunk, failure))
      return false;
    reader->next.columns = chunk->columns;
  }
  return true;
}
