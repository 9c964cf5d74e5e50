/* Which senders a receiver has had, so that each rank counts once or the task fails. */
#ifndef ASK_TASK_RECEIVE_MEMBERSHIP_H
#define ASK_TASK_RECEIVE_MEMBERSHIP_H

#include "core/columns/result.h"
#include "core/task/party.h"

struct rank_entry {
  bool is_taken, is_assigned, has_digest;
  uint64_t digest, tuples_in; /* Of the input, once any sender with this rank has told them. */
};

struct membership {
  struct party *party;
  uint32_t senders, joined, finished, lowest_free_rank;
  uint32_t settled; /* What `senders` is to become, or 0. */
  struct rank_entry *ranks;
  bool has_default_senders, has_assigned_ranks;
  /* Set once a sender has finished and then vanished: the error for a later one that may be the
   * same, which is any unless both have ranks of their own. */
  struct failure vanished;
  bool vanished_without_rank;
  char declared[NAME_SIZE]; /* By the first sender to say what its tuples stand for. */
  uint32_t declared_by;
  struct result_terms result;
  uint64_t last_arrival_at, earliest_result_at;
  char last_refusal[FAILURE_MESSAGE_SIZE];
  uint64_t digest, tuples_in, tuples_sent, tuples_bypassed; /* Of those that have finished. */
};

/* With `senders` 0 there is one, where the user did not say so. Fails only without memory. */
bool membership_init(struct membership *self, struct party *party, uint32_t senders);
void membership_free(struct membership *self);
/* The wait for the first sender begins. */
void membership_open(struct membership *self);
/* Fails the task if the next sender is overdue. */
void membership_check_absent(struct membership *self);
/* Lowers `senders` only once all have joined, so that every partition tells each the same number.
 * Returns true when it has. It may fail the task. */
bool membership_settle(struct membership *self);
void membership_note_refusal(struct membership *self, const struct failure *why);

/* Fails for a sender of this very task that has no place in it. */
int membership_choose_rank(struct membership *self, const struct message_join *join, uint32_t *rank,
                           struct failure *why);
enum rank_source {
  RANK_OWN,
  RANK_ASSIGNED,
  RANK_OF_ID /* Which tells a sender that comes again. */
};

/* For the first sender with its rank. Returns its place in the order of arrival, from 1. */
uint32_t membership_add(struct membership *self, uint32_t rank, enum rank_source source,
                        bool is_remote);
/* Fails unless the sender has the same tuples as any other with its rank. */
int membership_compare(struct membership *self, uint32_t rank, const struct message_finish *finish,
                       struct failure *why);
/* Fails the task if they do not go with the other senders'. */
void membership_learn_types(struct membership *self, uint32_t rank,
                            const struct column_types *types);
/* Once nothing can undo it. It may fail the task. */
void membership_add_finished(struct membership *self, uint32_t rank,
                             const struct message_finish *finish);

struct vanished_sender {
  uint32_t rank, arrival;
  ask_address address;
  bool owes_roll_call;
};

/* For one that had sent all that it had, and then ended in failure. It may fail the task. */
void membership_on_vanished(struct membership *self, struct vanished_sender sender,
                            const char *reason);

#endif
