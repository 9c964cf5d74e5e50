/* The receiving side of a sender's two sequence spaces. */
#ifndef ASK_TASK_RECEIVE_INBOX_H
#define ASK_TASK_RECEIVE_INBOX_H

#include "core/agg/merge.h"
#include "core/wire/frame.h"

enum arrival { ARRIVAL_NEW, ARRIVAL_REPEAT, ARRIVAL_DROPPED };

/* The receiver never sees the rows that the switch absorbs, so parity cannot tell it what is new.
 */
struct row_inbox {
  uint32_t highest;
  uint64_t seen[WINDOW_SIZE / 64];
};

#define ROW_INBOX_EMPTY ((struct row_inbox){.highest = FIRST_SEQ - 1})

enum arrival row_inbox_admit(struct row_inbox *inbox, uint32_t seq);

/* Bypass records form one byte stream, so that a key may span segments. */
struct bypass_inbox {
  uint32_t next;
  uint64_t records;
  struct early_segment **early; /* WINDOW_SIZE of them, once one has come out of turn. */
  size_t *early_bytes;          /* Shared by all the senders of a receiver, to bound it. */
  struct pages partial;         /* A record whose end is yet to come. */
  size_t partial_size;
};

void bypass_inbox_init(struct bypass_inbox *inbox, size_t *early_bytes);
void bypass_inbox_free(struct bypass_inbox *inbox);
enum arrival bypass_inbox_admit(struct bypass_inbox *inbox, uint32_t seq, const uint8_t *bytes,
                                size_t size, struct merge *merge);

#endif
