/* A leaf's work for one receiver: it merges what its feeds send, and passes that up in rounds. It
 * keeps no copy. If anything fails, it ends its feeds, and their senders replay. */
#ifndef ASK_TASK_LEAF_MERGER_H
#define ASK_TASK_LEAF_MERGER_H

#include "core/task/leaf/leaf_round.h"

/* What a switch's mergers have in common. */
struct merger_pool {
  struct node *node;
  const char *backend;
  struct endpoint parent; /* With no address, there is none. */
  uint64_t id;
  size_t memory; /* In equal shares. */
  const bool *is_retiring;
  struct merger *by_token;
  uint64_t tuples_sent, tuples_passed_on; /* Over the mergers of tasks that have no lease here. */
};

struct merger {
  struct actor actor;
  struct merger_pool *pool;
  struct intake intake;
  struct uplink uplink;
  struct leaf_round *filling, *leaving;
  bool is_hub; /* It is in the receiver's own switch. */
  bool has_said_last;
  uint64_t tenant_id, opened_at, stragglers_until;
  uint64_t tuples_sent, tuples_passed_on, rounds; /* Of the rounds that have left. */
  UT_hash_handle hh;
};

/* It is in the pool until it ends, which it does once it has no feed. NULL without memory. */
struct merger *merger_open(struct merger_pool *pool, const struct message_feed *terms);
void merger_end(struct merger *self, const struct failure *why);

#endif
