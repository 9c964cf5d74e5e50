/* The receiving ends of one task's feeds, in a leaf or in the receiver. What a leaf has merged
 * cannot be taken apart, so each round is held until its manifest makes it whole. Feeds send only
 * what they have credit for, which bounds the memory. */
#ifndef ASK_TASK_LEAF_INTAKE_H
#define ASK_TASK_LEAF_INTAKE_H

#include "core/net/link.h"

struct fed_round {
  uint64_t feed; /* Its number, since it may be gone. */
  struct block_queue blocks, checkpoints;
  struct span *spans;
  size_t span_count;
  size_t size;
  uint64_t digest, discarded, tuples_sent;
  enum urgency urgency;
  struct fed_round *prev, *next;
};

struct intake {
  struct node *node;
  struct actor *owner;
  uint32_t shards, senders; /* The second is 0 if they come and go. */
  const char *backend;      /* That it tells its feeds of. */
  /* Its owner may change these. */
  size_t limit;       /* For the credit that is out and the rounds that it holds. */
  size_t round_limit; /* One round may come on top of that. */

  struct feed *feeds, *hungry;
  uint32_t feed_count, unfinished;
  uint32_t leaves; /* The feeds that are no senders. */
  uint64_t feeds_ever;
  struct fed_round *partial, *whole; /* Oldest first. */
  size_t held, credit_out;
  bool is_final;
  uint64_t heard_at, beat_at;
};

/* Needs the fields above the blank line, and zeros in the others. Fails only without memory. The
 * feed hears that it is accepted at the next step. */
bool intake_add_feed(struct intake *self, struct link *link, const struct message *opening);
/* Hands out credit. */
void intake_step(struct intake *self);
/* Tells the feeds that all of the task's senders have finished. */
void intake_make_final(struct intake *self);
/* Ends all feeds, and drops all rounds. */
void intake_close(struct intake *self, const struct failure *why);

/* The oldest whole round, for fed_round_free(), or NULL. */
struct fed_round *intake_take(struct intake *self);
/* Ends the round's feed, so that all senders behind it replay. */
void intake_reject(struct intake *self, const struct fed_round *round, const struct failure *why);
void fed_round_free(struct fed_round *round);

#endif
