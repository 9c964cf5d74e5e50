/* The bytes of one input file, decompressed if its name says so, and converted to UTF-8 if the user
 * names an encoding. */
#ifndef ASK_CLI_INPUT_SOURCE_H
#define ASK_CLI_INPUT_SOURCE_H

#include "cli/input/decoder.h"

#include <iconv.h>
#include <stdint.h>
#include <sys/stat.h>

struct source {
  int fd;
  uint64_t bytes_read;
  struct decoder *decoder;
  size_t head_size;
  uint8_t head[256];

  /* Set these after opening. */
  bool is_binary;   /* The bytes come as they are. */
  bool never_waits; /* An empty pipe is dry. */
  bool is_endless;  /* A file is dry, and not at its end, at the size that source_look() saw. */

  bool is_dry;  /* The last read failed only because there is nothing to read yet. */
  bool was_cut; /* A call failed because the file was truncated or rewritten. */

  uint64_t size_at_look;
  struct stat status; /* As last seen. */
  size_t tail_size;
  bool was_written;  /* Since it was opened. */
  uint8_t tail[256]; /* The last bytes that were read. */

  const char *encoding;
  iconv_t converter;
  size_t raw_from, raw_to;
  char raw[32768];
};

/* "-" is standard input. */
bool is_standard_input(const char *path);
const char *source_name(const char *path);
/* Says whether the file could be opened, without disturbing a pipe. Adds its size to *total, or
 * sets that to -1 if it has none. */
bool source_check(const char *path, int64_t *total, struct failure *failure);

/* Nothing is left to close on failure. */
bool source_open(struct source *source, const char *path, const char *encoding,
                 struct failure *failure);
void source_close(struct source *source);

/* Gives what has come so far, or nothing at the end. A file may grow meanwhile, but neither shrink
 * nor be rewritten. The failure does not name the file. */
bool source_read(struct source *source, uint8_t *buffer, size_t capacity, size_t *size,
                 struct failure *failure);

/* Notes the size of a regular file, and checks that it still has what was read. */
bool source_look(struct source *source, struct failure *failure);
/* Of a plain file that was read to its end: whether a writer has it open, or has added to it since.
 * This may wait for two seconds. */
bool source_is_being_written(const struct source *source);
/* Passes over bytes of a regular file, unless that takes reading them. */
bool source_jump(struct source *source, uint64_t distance);

/* Appends to the last bytes of a stream, of which there are *size and room for `capacity`. */
void keep_tail(uint8_t *tail, size_t *size, size_t capacity, const uint8_t *bytes, size_t count);

#endif
