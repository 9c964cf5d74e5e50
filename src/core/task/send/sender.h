/* One rank of a task: it joins each partition's receiver, sends it blocks, finishes, and hears the
 * verdict. */
#ifndef ASK_TASK_SEND_SENDER_H
#define ASK_TASK_SEND_SENDER_H

#include "core/agg/op.h"
#include "core/net/dial.h"
#include "core/task/party.h"
#include "core/task/send/outflow.h"
#include "core/task/send/packer.h"

enum sender_stage {
  STAGE_JOINING,
  STAGE_PROBING,
  STAGE_SENDING,
  STAGE_FINISHING,
  STAGE_FINISHED,
  STAGE_WHOLE,
  STAGES
};

/* The sender's dealings with one receiver. */
struct route {
  struct actor actor;
  struct sender *sender;
  uint32_t partition;
  enum sender_stage stage;
  struct dial dial;
  struct session session;
  struct message_welcome welcome;
  struct sink sink;
  struct probe probe;
  uint64_t welcomed_at;
  bool leased, missed_switch;
  struct outflow outflow;
  uint64_t digest, tuples_sent;
  struct message_progress progress; /* The latest. */
  uint64_t progress_at;
};

struct sender {
  struct party party;
  uint32_t rank;
  bool has_rank; /* Of its own. */
  uint32_t routes_at[STAGES];
  bool finishing;
  char declared[NAME_SIZE];
  size_t backlog; /* Bytes not yet acknowledged. */
  uint64_t tuples_in, input_digest, tuples_sent, tuples_bypassed;
  struct message_verdict verdict; /* Summed over the partitions. */
  struct packing_terms *terms;    /* For each partition, from STAGE_SENDING on. */
  struct route routes[];
};

/* `receivers` has one endpoint for each partition, or is NULL for this node. NULL without memory.
 */
struct sender *sender_open(struct node *node, const struct party_config *config, uint32_t rank,
                           const struct endpoint *receivers);
/* Fails the task for the receivers, unless the sender has finished. */
void sender_close(struct sender *sender);
void sender_fail(struct sender *sender, const struct failure *why);

/* Whether every route has come at least this far. */
bool sender_reached(const struct sender *sender, enum sender_stage stage);
/* The first route that is still trying to join, or NULL. */
const struct dial *sender_unanswered_dial(const struct sender *sender);
/* Takes over the blocks. Only in STAGE_SENDING. */
void sender_submit(struct sender *sender, struct block_queue *blocks);
/* `input_digest` is the sum of the lanes'. */
void sender_finish(struct sender *sender, uint64_t tuples_in, uint64_t input_digest);
/* What leaves a combiner of minima or maxima differs from run to run, so it cannot show that a
 * rank which comes again has the same tuples. */
static inline bool sender_needs_input_digest(const struct sender *sender) {
  return sender->has_rank && op_arithmetic(sender->party.config.task.op) != ASK_OP_SUM;
}
void sender_stats(const struct sender *sender, ask_stats *stats);

/* For the sender alone. */
void route_init(struct route *route, struct sender *sender, uint32_t partition,
                const struct endpoint *receiver);
void route_start(struct route *route);
void route_stop(struct route *route, const struct failure *why);

#endif
