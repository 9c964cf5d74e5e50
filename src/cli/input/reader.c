#include "cli/input/reader.h"

#include "cli/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

/* For how long a stream waits for the quote that would close a field of several lines. */
#define QUOTE_PATIENCE_S 2.0

/* What the start of a file says of the rest. */
struct form {
  struct chunk next; /* All but its data and its types. */
  uint64_t lines_to_skip;
  bool has_first_line, has_cr_line_ends;
};

struct reader {
  struct reading *reading;
  struct source source;
  struct form form;
  bool is_followed, spares_open_line, is_at_end;
  bool is_dropping_line;  /* Up to its end. */
  bool is_within_line;    /* An earlier run took the start of this line for all of it. */
  double quote_opened_at; /* In the first record that is carried, or 0. */

  uint64_t offset; /* Of the bytes that are carried. The head and the tail precede them. */
  size_t tail_size;
  uint8_t head[PLACE_HEAD_SIZE], tail[PLACE_TAIL_SIZE];
  uint8_t *carried; /* What has been read, and is in no chunk yet. */
  size_t carried_size, carried_capacity;
};

static bool is_pipe(const struct reader *reader) {
  return !S_ISREG(reader->source.status.st_mode);
}

struct reader *reader_open(struct reading *reading, const char *path, const char *name,
                           const char *shown, struct failure *failure) {
  const struct dialect *dialect = reading->dialect;
  struct reader *reader = calloc(1, sizeof *reader);
  if (!(reader ? source_open(&reader->source, path, dialect->encoding, failure)
               : FAIL(failure, "out of memory for the input's buffers"))) {
    free(reader);
    return NULL;
  }
  reader->reading = reading;
  reader->source.never_waits = true;
  /* This refuses devices that are always ready, such as /dev/null. */
  if (is_pipe(reader))
    epoll_ctl(reading->pipes_fd, EPOLL_CTL_ADD, reader->source.fd,
              &(struct epoll_event){.events = EPOLLIN});

  struct chunk *next = &reader->form.next;
  enum format format = format_of_file(dialect->format, name);
  next->syntax = (struct syntax){format, format != FORMAT_CSV ? '\t'
                                         : dialect->delimiter ? (uint8_t)dialect->delimiter
                                                              : ','};
  next->is_guessed =
      format == FORMAT_CSV ? !dialect->delimiter : !dialect->format && !format_by_name(name);
  next->file = shown;
  next->line = 1;
  reader->form.lines_to_skip = dialect->skip;
  return reader;
}

void reader_close(struct reader *reader) {
  if (!reader)
    return;
  if (is_pipe(reader))
    epoll_ctl(reader->reading->pipes_fd, EPOLL_CTL_DEL, reader->source.fd, NULL);
  source_close(&reader->source);
  free(reader->carried);
  free(reader);
}

struct source *reader_source(struct reader *reader) {
  return &reader->source;
}

void reader_follow(struct reader *reader) {
  reader->is_followed = reader->source.is_endless = true;
}

void reader_leave(struct reader *reader) {
  reader->source.is_endless = false;
}

void reader_spare_open_line(struct reader *reader) {
  reader->spares_open_line = true;
}

static void pass(struct reader *reader, const uint8_t *bytes, size_t size) {
  if (reader->offset < PLACE_HEAD_SIZE)
    memcpy(reader->head + reader->offset, bytes, MIN(size, PLACE_HEAD_SIZE - reader->offset));
  keep_tail(reader->tail, &reader->tail_size, PLACE_TAIL_SIZE, bytes, size);
  reader->offset += size;
  reader->form.next.line += reader->reading->scanner->count_byte(bytes, size, '\n');
  if (size)
    reader->quote_opened_at = 0;
}

static bool carry(struct reader *reader, const uint8_t *bytes, size_t size,
                  struct failure *failure) {
  if (size >= reader->carried_capacity) {
    free(reader->carried);
    reader->carried = malloc(reader->carried_capacity = 2 * size + 1);
    if (!reader->carried)
      return FAIL(failure, "out of memory for the input's buffers");
  }
  memcpy(reader->carried, bytes, reader->carried_size = size);
  return true;
}

/* Lines, whatever quotes they have. */
static struct syntax plain_syntax(const struct reader *reader) {
  struct syntax syntax = reader->form.next.syntax;
  return syntax.format == FORMAT_WORDS && !reader->form.lines_to_skip
             ? syntax
             : (struct syntax){FORMAT_TSV, '\t'};
}

/* In a stream, counts the line in hand as bad and drops it. */
static bool pass_over(struct reader *reader, struct failure *failure) {
  struct bad_records *bad_records = reader->reading->dialect->bad_records;
  if (!bad_records)
    return false;
  failure_locate(failure, reader->form.next.file, reader->form.next.line);
  bad_records_add(bad_records, failure);
  reader->is_dropping_line = true;
  return true;
}

/* Removes a bad line and the lines of --skip, and returns the size that is left. */
static size_t drop_lines(struct reader *reader, uint8_t *buffer, size_t size) {
  size_t dropped = 0;
  /* A writer that does not append leaves a hole when its file is truncated. */
  if (reader->reading->dialect->bad_records &&
      (!reader->offset || !reader->tail[reader->tail_size - 1]))
    while (dropped < size && !buffer[dropped])
      dropped++;
  while (dropped < size && (reader->is_dropping_line || reader->form.lines_to_skip)) {
    size_t end =
        dropped + first_record_size(plain_syntax(reader), buffer + dropped, size - dropped);
    if (end == size && !reader->is_dropping_line)
      break;
    dropped = MIN(end + 1, size);
    reader->is_dropping_line = end == size;
    reader->form.lines_to_skip -= end < size && reader->form.lines_to_skip;
  }
  if (dropped) {
    pass(reader, buffer, dropped);
    memmove(buffer, buffer + dropped, size - dropped);
  }
  return size - dropped;
}

/* Spreadsheets name their delimiter in a first line such as sep=; */
static void read_first_line(struct reader *reader, uint8_t *buffer, size_t size, bool is_all) {
  struct form *form = &reader->form;
  struct chunk *next = &form->next;
  struct field line = field_skip_marks((struct field){buffer, size});
  bool names_delimiter = (next->syntax.format == FORMAT_CSV || next->is_guessed) && line.size > 5 &&
                         strncasecmp((const char *)line.bytes, "sep=", 4) == 0 &&
                         !strchr("\"\r\n", line.bytes[4]) &&
                         (line.bytes[5] == '\n' || line.bytes[5] == '\r');
  if (names_delimiter) {
    next->syntax = (struct syntax){FORMAT_CSV, line.bytes[4]};
    next->is_guessed = false;
    form->lines_to_skip += !form->lines_to_skip;
  }
  form->has_cr_line_ends = has_cr_line_ends(next->syntax, buffer, size, is_all);
  form->has_first_line = is_all || form->has_cr_line_ends || next->syntax.format == FORMAT_WORDS ||
                         memchr(buffer, '\n', size);
  reader->reading->findings->has_quoting |=
      next->syntax.format == FORMAT_CSV || next->syntax.format == FORMAT_JSONL;
}

static bool minds_stray_quotes(const struct reader *reader) {
  return reader->reading->dialect->bad_records && reader->form.next.syntax.format == FORMAT_CSV &&
         !reader->form.lines_to_skip;
}

/* Up to the first record of several lines that is malformed: a stray quote has joined good ones. */
static size_t sound_records_size(const struct reader *reader, const uint8_t *data, size_t whole) {
  const struct chunk *next = &reader->form.next;
  struct row *row = reader->reading->scratch_row;
  struct failure ignored;
  if (!minds_stray_quotes(reader) || !memchr(data, '"', whole))
    return whole;
  for (size_t at = 0, size; at < whole; at += size + 1) {
    size = first_record_size(next->syntax, data + at, whole - at);
    struct field record = field_skip_marks((struct field){data + at, size});
    if (memchr(record.bytes, '\n', record.size) &&
        (!row_split(row, next->syntax, record.bytes, record.size, &ignored) ||
         (next->columns.first_line &&
          !columns_check_width(&next->columns, FORMAT_CSV, row, false, &ignored))))
      return at;
  }
  return whole;
}

/* Asked when there is no whole record, and nothing more to read. */
static bool has_waited_for_quote(struct reader *reader, const uint8_t *data, size_t size) {
  if (!minds_stray_quotes(reader) || !memchr(data, '\n', size))
    return false;
  double now = monotonic_seconds();
  if (!reader->quote_opened_at)
    reader->quote_opened_at = now;
  return (reader->reading->is_stopping && is_pipe(reader)) ||
         now > reader->quote_opened_at + QUOTE_PATIENCE_S;
}

static bool refuse_open_quote(struct reader *reader, struct failure *failure) {
  failure_set(failure, "a quote is never closed");
  return pass_over(reader, failure);
}

/* Sets *whole to the size of the records that can go into a chunk, and *size to what is left of the
 * buffer after any lines were dropped from its front. */
static bool cut(struct reader *reader, uint8_t *buffer, uint64_t most, size_t *size, size_t *whole,
                struct failure *failure) {
  struct form *form = &reader->form;
  const struct scanner *scanner = reader->reading->scanner;
  *whole = 0;
  if (!form->has_first_line)
    read_first_line(reader, buffer, *size, reader->is_at_end || *size > MAX_RECORD_SIZE);
  if (form->has_cr_line_ends)
    convert_cr_line_ends(form->next.syntax, buffer, *size);
  if (reader->is_within_line && *size) {
    reader->is_within_line = false;
    if (buffer[0] != '\r' && first_record_size(plain_syntax(reader), buffer, *size)) {
      failure_set(failure, "an earlier run read this line before all of it was written");
      failure_locate(failure, form->next.file, form->next.line);
      say_without_waiting("ask: warning: ", failure->text);
      reader->reading->gaps++;
      reader->is_dropping_line = true;
    }
  }
  if (!(*size = drop_lines(reader, buffer, *size)))
    return true;

  struct syntax syntax = form->lines_to_skip ? plain_syntax(reader) : form->next.syntax;
  size_t limit = syntax.format == FORMAT_WORDS ? ASK_MAX_KEY_SIZE : MAX_RECORD_SIZE;
  /* Only the first record can be longer than one read. */
  if (*size > limit && first_record_size(syntax, buffer, *size) > limit)
    return refuse_long_record(syntax.format, failure) || pass_over(reader, failure);
  size_t ended = most < *size ? whole_records_size(syntax, scanner, buffer, most) : 0;
  if (!ended)
    ended = whole_records_size(syntax, scanner, buffer, *size);
  if (reader->is_at_end && !ended) {
    if (reader->spares_open_line && source_is_being_written(&reader->source)) {
      failure_set(failure, "this line is still being written, and is left to the next run");
      failure_locate(failure, form->next.file, form->next.line);
      say_without_waiting("ask: warning: ", failure->text);
      *size = 0;
      return true;
    }
    if (form->lines_to_skip)
      return reader->is_dropping_line = true;
    /* JSON shows by itself whether it is whole. */
    if (reader->is_followed && syntax.format != FORMAT_JSONL && !memchr(buffer, '\n', *size)) {
      failure_set(failure, "the file was rotated before this line had ended");
      return pass_over(reader, failure);
    }
    ended = *size;
  }
  *whole = sound_records_size(reader, buffer, ended);
  return *whole || !ended || refuse_open_quote(reader, failure);
}

/* Reads once, unless a record is whole already, and carries the rest over. */
static enum read_result fill(struct reader *reader, uint8_t *buffer, uint64_t most, size_t *whole,
                             struct failure *failure) {
  struct source *source = &reader->source;
  size_t size = reader->carried_size;
  if (size)
    memcpy(buffer, reader->carried, size);
  if (!cut(reader, buffer, most, &size, whole, failure))
    return READ_FAILED;
  enum read_result result = reader->is_at_end && !size ? READ_END : READ_CHUNK;
  if (!*whole && !reader->is_at_end && !(reader->is_dropping_line && size)) {
    size_t got;
    uint64_t read_before = source->bytes_read;
    bool has_read = source_read(source, buffer + size, READ_SIZE, &got, failure);
    reader->reading->bytes_read += source->bytes_read - read_before;
    if (has_read) {
      size += got;
      reader->is_at_end = got == 0;
      if (!cut(reader, buffer, most, &size, whole, failure))
        return READ_FAILED;
    } else if (!source->is_dry) {
      return source->was_cut ? READ_CUT : READ_FAILED;
    } else if (!has_waited_for_quote(reader, buffer, size) || !refuse_open_quote(reader, failure)) {
      result = READ_DRY;
    }
  }
  return carry(reader, buffer + *whole, size - *whole, failure) ? result : READ_FAILED;
}

static bool check_header(struct reading *reading, const struct chunk *chunk,
                         struct failure *failure) {
  const struct header *header = &chunk->columns.header;
  if (header->count && !reading->first_header.count) {
    snprintf(reading->first_file, sizeof reading->first_file, "%s", chunk->file);
    reading->first_header = *header;
  }
  return !header->count ||
         header_check_same(header, &reading->first_header, reading->first_file, failure) ||
         failure_locate(failure, chunk->file, chunk->columns.first_line);
}

enum read_result reader_next(struct reader *reader, const struct tools *tools, uint64_t most,
                             struct chunk *chunk, struct failure *failure) {
  struct reading *reading = reader->reading;
  struct chunk *next = &reader->form.next;
  size_t size;
  enum read_result result = fill(reader, tools->buffer, most, &size, failure);
  if (result == READ_CUT || result == READ_FAILED)
    failure_locate(failure, next->file, next->line);
  if (result != READ_CHUNK)
    return result;
  *chunk = *next;
  chunk->data = tools->buffer;
  chunk->size = size;
  if (!size)
    return READ_CHUNK;
  memcpy(chunk->types, reading->types, sizeof chunk->types);
  if (!parser_find_columns(tools->parser, chunk, &reading->findings->headings, failure) ||
      !check_header(reading, chunk, failure)) {
    if (reading->first_file[0] && reading->dialect->bad_records)
      failure_append(failure, "; after a rotation, each new file must begin with its header");
    return READ_FAILED;
  }
  parser_find_types(tools->parser, chunk);
  next->columns = chunk->columns;
  memcpy(reading->types, chunk->types, sizeof chunk->types);
  pass(reader, tools->buffer, size);
  return READ_CHUNK;
}

static bool knows_columns(const struct reader *reader) {
  const struct form *form = &reader->form;
  return form->next.syntax.format == FORMAT_WORDS ? reader->offset && !form->lines_to_skip
                                                  : form->next.columns.first_line != 0;
}

struct place reader_place(const struct reader *reader) {
  if (!knows_columns(reader))
    return (struct place){.line = 1};
  uint32_t head_size = (uint32_t)MIN(reader->offset, PLACE_HEAD_SIZE);
  return (struct place){reader->offset, reader->form.next.line, head_size,
                        position_hash(reader->head, head_size),
                        position_hash(reader->tail, reader->tail_size)};
}

uint64_t reader_first_record_line(const struct reader *reader) {
  const struct columns *columns = &reader->form.next.columns;
  return columns->first_line + (columns->header.count != 0);
}

static bool seek(struct reader *reader, uint8_t *buffer, const struct place *place) {
  struct failure ignored;
  for (uint64_t left; (left = place->offset - reader->offset);) {
    if (reader->offset >= PLACE_HEAD_SIZE && left > PLACE_TAIL_SIZE &&
        source_jump(&reader->source, left - PLACE_TAIL_SIZE)) {
      reader->offset += left - PLACE_TAIL_SIZE;
      left = PLACE_TAIL_SIZE;
    }
    size_t got;
    if (!source_read(&reader->source, buffer, READ_SIZE, &got, &ignored) || !got)
      return false;
    size_t used = MIN(got, left);
    pass(reader, buffer, used);
    if (!carry(reader, buffer + used, got - used, &ignored))
      return false;
  }
  return !place->head_size || position_hash(reader->tail, reader->tail_size) == place->tail_hash;
}

struct reader *reader_open_at(struct reading *reading, const char *path, const char *name,
                              const char *shown, const struct place *place,
                              const struct tools *tools) {
  struct failure ignored;
  struct reader *reader = reader_open(reading, path, name, shown, &ignored), *start = NULL;
  if (!reader || !place->offset)
    return reader;
  if (seek(reader, tools->buffer, place))
    start = reader_open(reading, path, name, shown, &ignored);
  struct chunk chunk;
  while (start && !knows_columns(start) &&
         reader_next(start, tools, place->offset, &chunk, &ignored) == READ_CHUNK) {
  }
  if (start && knows_columns(start)) {
    reader->form = start->form;
    reader->form.next.line = place->line;
    const uint8_t *last = &reader->tail[reader->tail_size - 1];
    reader->is_within_line = *last != '\r' && first_record_size(plain_syntax(reader), last, 1);
  } else {
    reader_close(reader);
    reader = NULL;
  }
  reader_close(start);
  return reader;
}
