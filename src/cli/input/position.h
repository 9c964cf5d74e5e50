/* Where a sender with an id is in its input. Receivers store this, so every later release must read
 * it. It has hashes of the input and of names, and no bytes of either.
 *
 * Version 1. A `number` is an unsigned LEB128. A `word` has 4 bytes, the lowest first. Hashes are
 * XXH3's of 64 bits. Offsets count bytes after decompression and conversion to UTF-8.
 *
 *   byte    the version
 *   byte    1 for a batch, or 2 for marks
 *
 * A batch is all files in turn, without the lines of --skip:
 *
 *   number  the bytes that have been sent
 *   number  their hash
 *   number  a bit for each aggregated column that has had NA or the like
 *   number  a bit for each that has had text among its numbers
 *   number  1 if there has been a line of JSON
 *   number  for each field that such a line has had, up to the end: its index
 *
 * Marks go on to the end, and each is:
 *
 *   byte    its enum mark_state, plus 4 if `since` follows and the state is below 4
 *   word    `name`
 *   number  `since`, only in the first mark of a name, and if it is not 0. The states from 8 on
 * always have it, in hours that are rounded up
 *
 * and then, for the states 1 to 3:
 *
 *   word    `inode`
 *   number  `offset`, `line` and `head_size`
 *   word    `head_hash` and `tail_hash` */
#ifndef ASK_CLI_INPUT_POSITION_H
#define ASK_CLI_INPUT_POSITION_H

#include "cli/records/parser.h"

#include <ask/window.h>

struct position {
  size_t size;
  uint8_t bytes[ASK_MAX_POSITION_SIZE];
};

struct batch_position {
  uint64_t offset, hash;
  struct parsed parsed;
};

enum { PLACE_HEAD_SIZE = 1024, PLACE_TAIL_SIZE = 256 };

/* A place in a file, and the content by which the file is known. */
struct place {
  uint64_t offset;
  uint64_t line;      /* At the offset. 0 if the file is older than the sender, and is not read. */
  uint32_t head_size; /* It may reach past the offset. */
  uint32_t head_hash, tail_hash; /* Of the file's first bytes, and of those before the offset. */
};

enum mark_state {
  MARK_NO_FILE,       /* The name has none. */
  MARK_CURRENT,       /* The file has the name. */
  MARK_ROTATED,       /* It had the name, and may have more to read. */
  MARK_READ,          /* It had the name, and was read to its end after that. */
  MARK_FORGOTTEN = 8, /* The name's other marks were dropped for lack of room, at `since`. */
  MARK_HORIZON        /* So were marks of MARK_FORGOTTEN, up to `since`. Its name is 0. */
};

struct mark {
  enum mark_state state;
  uint32_t name;  /* The hash of the absolute path that the user gave. */
  uint64_t since; /* The name's rotated files up to this time, in ns, have marks or are done. */
  uint32_t inode; /* Its low bits, the upper 16 of them mixed with the time of its birth. */
  struct place place;
};

enum { MOST_MARKS = ASK_MAX_POSITION_SIZE / 5, FORGOTTEN_MARK_SIZE = 8 };

static inline bool mark_has_file(const struct mark *mark) {
  return mark->state != MARK_NO_FILE && mark->state < MARK_FORGOTTEN;
}

/* The low half of the hash of up to PLACE_HEAD_SIZE bytes, with each CR taken for a line feed. */
uint32_t position_hash(const void *bytes, size_t size);

void position_of_batch(struct position *position, const struct batch_position *batch);
/* Returns false if the mark does not fit. Room is kept for one MARK_HORIZON. */
bool position_add_mark(struct position *position, const struct mark *mark);

/* An empty position gives zeros, or no marks. */
bool position_read_batch(const struct position *position, struct batch_position *batch,
                         struct failure *failure);
bool position_read_marks(const struct position *position, struct mark marks[MOST_MARKS],
                         size_t *count, struct failure *failure);

#endif
