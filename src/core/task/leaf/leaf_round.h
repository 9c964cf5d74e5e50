/* One round of a leaf. It first merges the rounds of the leaf's feeds, and is then sent up as
 * records, followed by a manifest of the senders' blocks that those stand for. */
#ifndef ASK_TASK_LEAF_LEAF_ROUND_H
#define ASK_TASK_LEAF_LEAF_ROUND_H

#include "core/agg/scatter.h"
#include "core/agg/store.h"
#include "core/task/leaf/intake.h"
#include "core/task/leaf/uplink.h"

struct leaf_round {
  struct store *store;
  struct counted_span *spans;
  uint64_t digest, discarded, tuples_sent;
  uint64_t tuples, most_of_one_sender;
  uint64_t began_at, due_at;
  enum urgency urgency;
  uint32_t window_ends; /* Rounds that came with that urgency. */

  /* While it is sent. */
  uint64_t position;
  struct scatter records;
  struct block_queue blocks;
};

/* The terms outlive it. NULL without memory. */
struct leaf_round *leaf_round_new(struct node *node, const struct message_feed *terms,
                                  size_t queue_limit);
/* Accepts NULL. */
void leaf_round_free(struct leaf_round *self);

/* Takes over the round's blocks. */
int leaf_round_add(struct leaf_round *self, struct fed_round *round, struct failure *failure);
/* Whether enough has come to show that holding it back saves nothing. */
bool leaf_round_merges_nothing(const struct leaf_round *self, uint32_t senders);

/* Sends what the uplink takes, and returns true once the manifest has gone. No add may follow. */
bool leaf_round_send(struct leaf_round *self, struct uplink *uplink, struct failure *failure);

#endif
