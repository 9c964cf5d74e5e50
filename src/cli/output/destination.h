/* Where a result or the counters go. A regular file that is named is replaced whole, or stays as it
 * was. Anything else is a stream, and is written in place: an inherited descriptor, such as "-" or
 * /dev/stdout, a named pipe, or a device. So is a file that is opened as a log. */
#ifndef ASK_CLI_OUTPUT_DESTINATION_H
#define ASK_CLI_OUTPUT_DESTINATION_H

#include "cli/failure.h"

#include <limits.h>
#include <sys/stat.h>

struct destination {
  const char *what; /* For messages, such as "the result". NULL unless it is open. */
  const char *path;
  int fd;             /* -1 while a named pipe has no reader. */
  struct stat status; /* Of what is there now, or zeros. */

  int directory; /* Of a file to replace, with symbolic links followed. -1 for a stream. */
  char name[NAME_MAX + 1];
  bool holds_a_share; /* Of a result, so a file that appears meanwhile may be another share. */

  bool is_log;
  off_t size_before, written; /* Of a stream. */
};

/* Finds out whether the path can be written, and changes nothing there. Never waits. Close the
 * destination whether or not this succeeds. With `as_log`, a regular file is created at once, and
 * added to. */
bool destination_open(struct destination *destination, const char *what, const char *path,
                      bool as_log, struct failure *failure);

/* One thread at a time. */
bool destination_write(struct destination *destination, const void *bytes, size_t size,
                       struct failure *failure);

/* Of a stream: what was written will not be taken back. With `syncs`, it survives a power cut. */
bool destination_keep(struct destination *destination, bool syncs, struct failure *failure);

/* Of a log: goes on in a new file if this one has been moved away, and updates the status. */
bool destination_follow_rotation(struct destination *destination, struct failure *failure);

/* Makes what was written final, and closes. */
bool destination_commit(struct destination *destination, struct failure *failure);

/* Takes back what is not final, as far as that harms nobody else's writes. Accepts zeros. */
void destination_close(struct destination *destination);

static inline bool destination_is_stream(const struct destination *destination) {
  return destination->directory < 0;
}

/* Whether it is this regular file. */
bool destination_is(const struct destination *destination, const struct stat *file);
/* Whether writing one would undo the other. */
bool destinations_clash(const struct destination *one, const struct destination *other);

#endif
