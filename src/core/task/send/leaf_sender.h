/* Sends one route's records through a leaf. It keeps each block in a replay log until the receiver
 * has it safe, and gives the blocks back if the leaf is lost. After that it tries again. */
#ifndef ASK_TASK_SEND_LEAF_SENDER_H
#define ASK_TASK_SEND_LEAF_SENDER_H

#include "core/net/stream.h"
#include "core/task/leaf/uplink.h"

/* A lost one waits for the receiver to say what it must replay. */
enum leaf_stage { LEAF_OFF, LEAF_OPENING, LEAF_ON, LEAF_LOST };

struct leaf_sender {
  struct node *node;
  struct actor *owner;
  struct stream *stream;      /* To the receiver. */
  const struct endpoint *via; /* Or NULL. */
  struct message_feed terms;
  uint32_t rank;

  enum leaf_stage stage;
  struct uplink uplink;
  struct block_queue unsent, log;
  uint32_t attempt, blocks_sent, blocks_safe; /* The last two count within the attempt. */
  uint32_t blocks_asked_for;
  uint64_t blocked_since;
  bool is_mute, has_said_last, has_warned;
  uint64_t retry_at;
  unsigned setbacks;
  uint64_t tuples, tuples_replayed, bytes_sent; /* The first leaves out the second. */
  char backend[BACKEND_NAME_SIZE];
};

struct leaf_orders {
  bool log_fills, is_paused, is_finishing, is_patient;
};

/* Whether it has a leaf to try. */
static inline bool leaf_sender_has_goal(const struct leaf_sender *self) {
  return self->via || self->terms.hub.address.kind;
}

/* Needs the fields above the blank line. Sends what may go, and sets the owner's timer. */
void leaf_sender_step(struct leaf_sender *self, struct leaf_orders orders);
void leaf_sender_stop(struct leaf_sender *self, const struct failure *why);

/* Takes over a block of records, for the leaf or else for the stream. */
void leaf_sender_add(struct leaf_sender *self, struct block *block);
/* The receiver has so many of this attempt's blocks. */
void leaf_sender_on_safe(struct leaf_sender *self, uint32_t blocks);
/* It will count no others, so they take the stream. */
void leaf_sender_replay(struct leaf_sender *self);

/* For one that is finishing: whether the leaf has all that it will get. */
static inline bool leaf_sender_is_flushed(const struct leaf_sender *self) {
  return self->stage == LEAF_OFF || (self->stage == LEAF_ON && self->has_said_last);
}

#endif
