/* The replay log of a sender with checkpoints. The blocks between two checkpoints are a segment,
 * which takes a feed as one round, through a leaf if there is one. It stays in the log until the
 * receiver has it safe. After any loss the sender joins again, and is told where to go on. */
#ifndef ASK_TASK_SEND_SEGMENTS_H
#define ASK_TASK_SEND_SEGMENTS_H

#include "core/task/leaf/uplink.h"

struct segment {
  struct block_queue blocks;
  struct block *checkpoint;
  size_t size;
  uint32_t end; /* Its number. Empty ones leave the log early, so there are gaps. */
  uint64_t digest, digest_so_far;
  bool is_last;
  struct segment *prev, *next;
};

struct segments {
  struct node *node;
  struct actor *owner;

  struct checkpoint latest;
  struct borrowed resumed_at;
  uint8_t position[ASK_MAX_POSITION_SIZE], first_position[ASK_MAX_POSITION_SIZE];
  bool has_unordered_input;
  struct block_queue open;
  struct segment *log;
  size_t logged; /* Bytes, without the open segment. */
  uint32_t closed, safe;
  uint64_t digest_safe;
  uint64_t checkpoints, bytes_sent;

  /* From a welcome to the next loss. */
  uint32_t number; /* Or 0. */
  const struct endpoint *via;
  struct message_feed terms;
  struct uplink leaf, direct, *feeding;
  struct segment *next;
  const struct block *next_block;
  uint32_t fed, fed_to_leaf, fed_directly, asked_for;
  uint64_t retry_at;
  unsigned setbacks;
  bool has_warned;
  struct failure loss;
};

/* At the first welcome. NULL without memory. */
struct segments *segments_new(struct node *node, struct actor *owner,
                              const struct message_member *member);
/* Accepts NULL. */
void segments_free(struct segments *self);

/* Takes over a block of records. */
void segments_add(struct segments *self, struct block *block);
/* Makes it the latest, but for what its blocks have told. */
void segments_note(struct segments *self, const struct checkpoint *checkpoint);
/* Ends the open segment with `latest`. Fails only without memory. */
bool segments_close(struct segments *self);
bool segments_hold_records(const struct segments *self);
void segments_on_safe(struct segments *self, uint32_t safe);

/* `via` may be NULL. */
void segments_start(struct segments *self, const struct message_feed *terms,
                    const struct endpoint *via, const struct message_member *member);
/* Feeds what may go. Once it has set `loss`, it has stopped. */
void segments_step(struct segments *self, bool is_paused, bool log_fills);
void segments_stop(struct segments *self, const struct failure *why);

/* For an owner that chooses when to end a segment. */
static inline bool segments_want_closing(const struct segments *self) {
  return self->open.bytes >= 4 * MIB;
}

#endif
