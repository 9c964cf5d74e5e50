/* The owner of one partition of a task: it admits senders, merges what reaches it, and gives the
 * verdict. */
#ifndef ASK_TASK_RECEIVE_RECEIVER_H
#define ASK_TASK_RECEIVE_RECEIVER_H

#include "core/task/receive/leaf_receiver.h"

struct receiver_config {
  struct party_config party;
  const void *listener; /* Other nodes reach it only through this one. */
  uint32_t senders;     /* 0 where the user did not say so: one, or with windows any. */
  uint64_t memory_limit;
  struct lease_request lease;
  bool defers_verdict; /* Until receiver_confirm(). */
  uint32_t shards;
  /* The most bytes to hold of a round, and of blocks for the shards, if the memory limit allows. */
  size_t round_limit, queue_limit;
  ask_value_type value_type;
  struct disk *disk;   /* To spill to, or NULL. Opening takes it over. */
  struct vault *vault; /* For the state of windows, or NULL. Likewise. */
};

struct receiver {
  struct party party;
  const void *listener;
  bool ready; /* It has a lease, or goes on without one. */
  bool paused, whole, defers_verdict;
  struct store *store;
  struct membership membership;
  struct lease_client lease;
  struct rounds rounds;
  struct sessions sessions;
  struct members members;
  struct windows *windows; /* Or NULL. With them, its own store only counts memory. */
  struct leaf_receiver leaves;
  struct failure keyless_failure; /* Where its own names a key. */
  uint64_t leases_seen;
  size_t lease_charged;
  struct receiver **list, *prev, *next;
};

/* It is in the list until it is closed. NULL without memory. */
struct receiver *receiver_open(struct receiver **list, struct node *node, struct streams *streams,
                               const struct receiver_config *config);
/* Fails the task for the senders, unless they have had the verdict. */
void receiver_close(struct receiver *receiver);
void receiver_confirm(struct receiver *receiver);
void receiver_fail(struct receiver *receiver, const struct failure *why);
void receiver_pause(struct receiver *receiver, bool paused);
void receiver_stats(const struct receiver *receiver, ask_stats *stats);

/* Gives a sender of this very task its place, or refuses it. A `why` that is set refuses it anyway.
 */
void receiver_admit(struct receiver *receiver, struct link *link, const struct message *join,
                    struct failure *why);
/* What its senders may be told of its failure. */
const struct failure *receiver_failure_for_senders(const struct receiver *receiver);

/* Whether it has succeeded for good: nothing can fail it any more. */
static inline bool receiver_has_succeeded(const struct receiver *receiver) {
  return receiver->whole && !receiver->defers_verdict && !receiver->party.failure.status;
}

#endif
