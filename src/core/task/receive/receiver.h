/* The owner of one partition of a task: it admits senders, merges what reaches it, and gives the
 * verdict. */
#ifndef ASK_TASK_RECEIVE_RECEIVER_H
#define ASK_TASK_RECEIVE_RECEIVER_H

#include "core/task/receive/inbox.h"
#include "core/task/receive/lease_client.h"

struct receiver_config {
  struct party_config party;
  const void *listener; /* Other nodes reach it only through this one. */
  uint32_t senders;     /* 0 is one, where the user did not say so. */
  uint64_t memory_limit;
  struct lease_request lease;
  bool defers_verdict; /* Until receiver_confirm(). */
};

enum member_stage { MEMBER_AWAITS_CHANNEL, MEMBER_SENDING, MEMBER_FINISHED };

/* A sender, as its receiver sees it. */
struct member {
  struct receiver *receiver;
  struct member *prev, *next;
  uint32_t rank;
  bool is_repeat;  /* Another has had its rank. It adds nothing, and is only compared. */
  bool is_awaited; /* The result waits for a repeat to finish, or for an answer to the roll call. */
  uint32_t arrival; /* From 1, or 0 for a repeat. */
  enum member_stage stage;
  ask_address address;
  struct session session;
  struct channel_grant channel;
  struct sink direct, leased;
  struct row_inbox rows;
  struct bypass_inbox bypass;
  uint32_t offered;
  struct message_progress progress; /* The latest. */
  uint64_t progress_at, forwarded_since_progress;
};

struct rank {
  struct member *member; /* The first to have it, until its session ends. */
  bool taken, is_assigned, has_finished;
  uint64_t digest, tuples_in; /* Once any sender with this rank has finished. */
};

/* The senders' progress, summed, and what the switch has heard of it. */
struct progress_tally {
  uint64_t tuples_sent, tuples_forwarded, resends;
  uint64_t last_tuples; /* That finishing senders added since the report, and no rate covers. */
  struct message_report report;
  uint64_t reported_at;
};

struct receiver {
  struct party party;
  const void *listener;
  struct receiver **list, *prev, *next;
  bool ready; /* It has a lease, or knows that it gets none. */
  bool paused, whole;
  bool defers_verdict;

  uint32_t senders, joined, finished, lowest_free_rank;
  struct rank *ranks;
  struct member *members;
  uint32_t awaited;
  bool has_default_senders, has_assigned_ranks;
  /* Set once a sender has finished and then vanished: the error for a later one that may be the
   * same, which is any unless both have ranks of their own. */
  struct failure vanished;
  bool vanished_without_rank;
  char declared[NAME_SIZE]; /* By the first sender to say what its tuples stand for. */
  uint32_t declared_by;
  uint64_t last_arrival_at, earliest_result_at;
  char last_refusal[FAILURE_MESSAGE_SIZE];

  struct message_finish reported; /* Summed over the senders that have finished. */
  uint64_t tuples_forwarded, tuples_bypassed;
  uint64_t tuples_direct, tuples_uncharged; /* In rows that crossed no switch, or named no epoch. */
  struct progress_tally tally;
  size_t early_bytes;
  struct geometry geometry;
  struct lease_client lease;
  struct merge merge;
};

/* NULL, with the reason in `failure`, if it cannot open. */
struct receiver *receiver_open(struct receiver **list, struct node *node,
                               const struct receiver_config *config, struct failure *failure);
/* Fails the task for the senders, unless they have had the verdict. */
void receiver_close(struct receiver *receiver);
void receiver_confirm(struct receiver *receiver);
void receiver_fail(struct receiver *receiver, const struct failure *why);
void receiver_pause(struct receiver *receiver, bool paused);
void receiver_stats(const struct receiver *receiver, ask_stats *stats);

/* Whether it has succeeded for good: nothing can fail it any more. */
static inline bool receiver_has_succeeded(const struct receiver *receiver) {
  return receiver->whole && !receiver->defers_verdict && !receiver->party.failure.status;
}

/* For the receiver alone. */
const struct failure *receiver_failure_for_senders(const struct receiver *receiver);
bool member_open(struct receiver *receiver, struct link *link, const struct message *join,
                 uint32_t rank);
void member_welcome(struct member *member, struct channel_grant channel);
void member_close(struct member *member, const struct failure *why);
void member_on_progress(struct member *member, const struct message_progress *progress);
void member_on_last_progress(struct member *member, const struct message_finish *finish);
/* Tells the switch of any news, when it is time to or `at_once`. */
void receiver_report(struct receiver *receiver, bool at_once);
void member_on_frame(struct member *member, const struct frame *frame, const ask_address *from,
                     bool leased);

#endif
