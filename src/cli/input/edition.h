/* Finds a place in a file again, after the file has been edited. */
#ifndef ASK_CLI_INPUT_EDITION_H
#define ASK_CLI_INPUT_EDITION_H

#include "cli/input/position.h"

enum { LAST_LINES = 16 };

/* The lines before a place. */
struct last_lines {
  size_t count;
  uint64_t hashes[LAST_LINES]; /* From the last one back. */
  bool are_varied;
  uint64_t line;    /* At the place. */
  struct place end; /* Of their file. It has no head. */
};

/* Takes none before `first_line`. Returns false if that leaves none, or it cannot read. */
bool last_lines_read(struct last_lines *self, const char *path, const char *encoding,
                     uint64_t first_line, const struct place *place);

/* Gives a place with no head: the one before which most of them recur, if half of them do. With
 * `is_strict` it must be more than half, and lines that are alike do not count. */
bool last_lines_find(const struct last_lines *self, const char *path, const char *encoding,
                     bool is_strict, struct place *place);

/* Gives the place with no head at which that line begins, or else the end of the last line. */
bool line_find(uint64_t line, const char *path, const char *encoding, struct place *place);

#endif
