/* What ends a segment of a sender's blocks. It crosses leaves with them, unread, so the receiver
 * has both or neither. Each says all that the earlier ones did. */
#ifndef ASK_WIRE_MESSAGES_CHECKPOINT_H
#define ASK_WIRE_MESSAGES_CHECKPOINT_H

#include "core/wire/block.h"
#include "core/wire/messages/fields.h"
#include "core/wire/messages/name_sizes.h"
#include "core/wire/window_key.h"

enum { MOST_CHECKPOINT_SIZE = ASK_MAX_POSITION_SIZE + 1024 };

/* Since the sender opened. */
struct sender_counts {
  uint64_t digest, tuples_in, tuples_sent, late, bad, gaps;
};

struct claim {
  int64_t passed;          /* It expects no more for the windows that end by then. */
  int64_t passed_for_sure; /* Without what it infers from being idle. */
  uint64_t next_within;    /* Milliseconds to its next checkpoint, or 0 if it promises none. */
  uint8_t pace;
};

#define NO_CLAIM ((struct claim){DAWN, DAWN, .pace = ASK_PACE_UNORDERED})

/* By how much a sender trails the clock, if it is behind or has not kept its promise. */
static inline uint64_t claim_lag(const struct claim *claim, int64_t made_at, int64_t lateness,
                                 int64_t clock) {
  int64_t due = claim->next_within     ? made_at + (int64_t)claim->next_within
                : claim->passed > DAWN ? claim->passed + lateness
                                       : clock;
  return (uint64_t)MAX(clock - due, 0);
}

/* The state file has these two as well. */
void code_claim(struct codec *codec, struct claim *claim);
void code_counts(struct codec *codec, struct sender_counts *counts);

struct checkpoint {
  struct claim claim;
  struct sender_counts counts;
  bool is_last, is_stopping;
  struct borrowed position;
  struct column_types types;
  char declared[NAME_SIZE];
};

/* NULL without memory. */
struct block *checkpoint_encode(const struct checkpoint *checkpoint);
/* For one that another has followed: whoever gets it now should wait for that. */
void checkpoint_outdate(struct block *block);
/* The position is the block's. */
bool checkpoint_decode(struct checkpoint *checkpoint, const struct block *block);

#endif
