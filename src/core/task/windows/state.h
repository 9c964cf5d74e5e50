/* The state file of a receiver with windows. It is a stored format, which docs/guides/streams.md
 * describes: a head, the totals that have yet to be given out, a checksum, and marks. */
#ifndef ASK_TASK_WINDOWS_STATE_H
#define ASK_TASK_WINDOWS_STATE_H

#include "core/agg/scatter.h"
#include "core/base/vault.h"
#include "core/task/members/members.h"
#include "core/task/windows/history.h"

/* Appended for each closed window in turn, before and after the program has it. */
enum { MARK_GIVEN = 'g', MARK_DONE = 'd' };

struct closed_window {
  int64_t number;
  bool is_complete, is_late, is_early;
  uint64_t first, rows; /* In its cut's order. */
};

struct state_writer {
  struct pages bytes;
  size_t size;
  bool out_of_memory;
};

/* The history is without the closed windows. */
void state_write_head(struct state_writer *self, const struct members *members,
                      const struct history *history, const struct closed_window *closed,
                      size_t closed_count, uint64_t boot);
void state_write_totals(struct state_writer *self, const struct block *block);
void state_write_end(struct state_writer *self);

struct state_reader {
  struct members *members;
  struct history *history;
  struct scatter *totals;

  /* The windows that the last process was giving out when it died. */
  size_t lost_count;
  struct period lost;
};

/* Adds what the file has to the fields above the blank line. */
int state_read(struct state_reader *self, struct vault *vault, struct failure *failure);

#endif
