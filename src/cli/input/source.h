/* The bytes of one input file, decompressed if its name says so, and converted to UTF-8 if the user
 * names an encoding. */
#ifndef ASK_CLI_INPUT_SOURCE_H
#define ASK_CLI_INPUT_SOURCE_H

#include "cli/input/decoder.h"

#include <iconv.h>
#include <stdint.h>
#include <sys/stat.h>

/* Lets a wait for a quiet pipe end early: when either descriptor is readable, may_go_on decides. */
struct watch {
  int fds[2];
  bool (*may_go_on)(void *user);
  void *user;
};

struct source {
  int fd;
  const struct watch *watch;
  uint64_t bytes_read;
  struct decoder *decoder;
  size_t head_size;
  uint8_t head[16];
  bool is_binary; /* Set it after opening, and the bytes come as they are. */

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
const char *source_name(const char *path);
/* Says whether the file could be opened, without disturbing a pipe. Adds its size to *total, or
 * sets that to -1 if it has none. */
bool source_check(const char *path, int64_t *total, struct failure *failure);

/* The watch may be NULL. Nothing is left to close on failure. */
bool source_open(struct source *source, const char *path, const char *encoding,
                 const struct watch *watch, struct failure *failure);
void source_close(struct source *source);

/* Gives what has come so far, or nothing at the end. A file may grow meanwhile, but neither shrink
 * nor be rewritten. The failure does not name the file. */
bool source_read(struct source *source, uint8_t *buffer, size_t capacity, size_t *size,
                 struct failure *failure);

#endif
