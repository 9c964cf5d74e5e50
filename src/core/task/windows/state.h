/* The state file of a receiver with windows. It is a stored format, at version 1. Any change to it,
 * to the encodings that it borrows, or to the order in which columns/query.c assigns words, needs a
 * new version and a migration. tests/cli/state_v1 has a file that must stay readable.
 * "Stored formats" in docs/internals/protocol.md tells how it is used.
 *
 * A number in brackets is the size of a big-endian integer. A flag is a byte, 0 or 1. A `small` is
 * in LEB128, and a `time` is a small in zigzag, in milliseconds since 1970. `bytes` are a small
 * size and that many bytes. The parts, in order:
 *
 *   preface   "ASKSTATE"; the version (4); the size of all before the checksum (8)
 *   head      a hash of the machine's boot id (8); the number of senders (4), or 0 if they come and
 *             go; the window in milliseconds (small)
 *             the number of words (1); whether it is a table (flag); each word's operator (1), as
 *             in wire/schema.h; the decimals (1)
 *             a table's query (bytes): "key COLUMN", "FUNCTION:COLUMN" or "count" for each column
 *             of the result, each with a NUL
 *             the number of types (1); each one's kind (2) and scale (2), as in wire/column_type.h
 *             the number of periods given out (4), at most 256; each one's start and end (times)
 *             the numbers of members and of closed windows (smalls)
 *   closed    for each window that closes with this file, in order: its start divided by its length
 *             (written as a time), and is_early (flag)
 *   members   for each, the fields of struct member_record: the id's size (2) and bytes;
 *             incarnation (8); counted (4)
 *             counts: digest (8), and tuples_in, tuples_sent, late, bad and gaps (smalls)
 *             stage (1); is_stopping (flag)
 *             claim: pace (1), passed and passed_for_sure (times), and next_within (small)
 *             gap: from and until (times), is_unbounded (flag), and noted_at (time)
 *             claimed_at and left_at (times); position (bytes)
 *   totals    blocks of open and closed windows alike. Each has its records (bytes), and a flag: 0
 *             for those of wire/record.h, and 1 for wire/wide_record.h. An empty block ends them.
 *             A key begins as in wire/window_key.h, and a table's goes on as in columns/key_codec.h
 *   checksum  XXH64 of all before it, with the seed 0 (8)
 *   marks     if windows close, MARK_OUTPUT, with the file (8) and size (8) of a struct output_end
 *             for each of them in turn, appended and not synced: another MARK_OUTPUT, MARK_GIVEN,
 *             and then MARK_DONE. A file may lack every MARK_OUTPUT
 *
 * At the next start, a closed window without marks is open again. One that was given and not done
 * is in doubt, and after another boot all of them are, unless every mark is there. Those in doubt
 * are open again too if the output can be rewound to before them, and are otherwise named as lost.
 */
#ifndef ASK_TASK_WINDOWS_STATE_H
#define ASK_TASK_WINDOWS_STATE_H

#include "core/agg/scatter.h"
#include "core/base/vault.h"
#include "core/task/members/members.h"
#include "core/task/windows/history.h"

enum { MARK_OUTPUT = 'o', MARK_GIVEN = 'g', MARK_DONE = 'd', OUTPUT_MARK_SIZE = 17 };

struct closed_window {
  int64_t number;
  bool is_complete, is_late, is_early;
  uint64_t first, rows; /* In its cut's order. */
};

struct state_writer {
  struct pages bytes;
  size_t size;
  struct output_end output; /* Before the closed windows. */
  bool has_closed, out_of_memory;
};

/* The history is without the closed windows. */
void state_write_head(struct state_writer *self, const struct members *members,
                      const struct history *history, const struct closed_window *closed,
                      size_t closed_count, struct vault *vault);
void state_write_totals(struct state_writer *self, const struct block *block);
void state_write_end(struct state_writer *self);
/* Before and after the program has each closed window. */
int state_mark_given(struct vault *vault, struct failure *failure);
int state_mark_done(struct vault *vault, struct failure *failure);

struct state_reader {
  struct members *members;
  struct history *history;
  struct scatter *totals;

  /* The windows that the last process was giving out when it died, and that cannot come again. */
  size_t lost_count;
  struct period lost;
};

/* Adds what the file has to the fields above the blank line. */
int state_read(struct state_reader *self, struct vault *vault, struct failure *failure);

#endif
