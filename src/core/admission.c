/* Which receiver a sender joins, and whether it may. */
#include "core/receiver.h"

static bool is_running(const struct receiver *receiver) {
  return !receiver->whole && !receiver->party.failure.status;
}

static bool run_matches(const struct receiver *receiver, const struct task_identity *task) {
  return !task->run[0] || strcmp(task->run, receiver->party.config.task.run) == 0;
}

/* The best match among the receivers of that name, so that a refusal can say what differs. */
static struct receiver *find_receiver(const struct link *link, const struct task_identity *task,
                                      bool *is_tie) {
  struct receiver *receiver, *best = NULL;
  int best_score = -1;
  DL_FOREACH (link->node->receivers, receiver) {
    const struct task_identity *known = &receiver->party.config.task;
    if (strcmp(known->name, task->name) != 0 ||
        (link->listener && receiver->listener != link->listener))
      continue;
    int score = 8 * (known->partition == task->partition) + 4 * run_matches(receiver, task) +
                2 * is_running(receiver) + (receiver->joined < receiver->senders);
    if (score >= best_score) {
      *is_tie = score == best_score;
      best = receiver;
      best_score = score;
    }
  }
  return best;
}

/* Reasons that may pass, since the run that the sender means could be about to open. */
static int check_open(const struct receiver *receiver, const struct task_identity *task,
                      struct failure *why) {
  if (!receiver)
    return fail(why, ASK_ERROR_REFUSED, "no task of that name is open there");
  const struct task_identity *known = &receiver->party.config.task;
  if (known->partition != task->partition && known->partitions == task->partitions)
    return fail(why, ASK_ERROR_REFUSED, "partition %u is open there, and the sender looks for %u",
                known->partition, task->partition);
  bool is_meant = task->run[0] && run_matches(receiver, task);
  if (!is_running(receiver) && !is_meant)
    return fail(why, ASK_ERROR_REFUSED, "its last run %s%s",
                receiver->whole ? "is over" : "failed: ", receiver->party.failure.message);
  if (is_running(receiver) && !receiver->ready)
    return fail(why, ASK_ERROR_REFUSED, "the receiver is still waiting for its switch");
  return ASK_OK;
}

static int check_number(const char *what, unsigned of_sender, unsigned of_receiver,
                        struct failure *why) {
  if (of_sender == of_receiver)
    return ASK_OK;
  return fail(why, ASK_ERROR_REFUSED, "%s: the sender has %u, and the receiver has %u", what,
              of_sender, of_receiver);
}

static int check_terms(const struct receiver *receiver, const struct task_identity *task,
                       struct failure *why) {
  const struct task_identity *known = &receiver->party.config.task;
  if (!run_matches(receiver, task))
    fail(why, ASK_ERROR_REFUSED, "run id: the sender has \"%s\", and the receiver has \"%s\"",
         task->run, known->run);
  if (receiver->party.failure.status)
    fail(why, ASK_ERROR_PEER, "the run failed: %s", receiver->party.failure.message);
  if (task->op != ASK_OP_DEFAULT && task->op != known->op)
    fail(why, ASK_ERROR_REFUSED, "operator: the sender has %s, and the receiver has %s",
         ask_op_name(task->op), ask_op_name(known->op));
  check_number("partitions", task->partitions, known->partitions, why);
  check_number("value type", task->value_type, known->value_type, why);
  check_number("columns", task->columns, known->columns, why);
  check_number("decimals", task->decimals, known->decimals, why);
  return why->status;
}

static int choose_rank(struct receiver *receiver, uint32_t *rank, struct failure *why) {
  if (*rank == ANY_RANK) {
    if (receiver->joined == receiver->senders)
      return fail(why, ASK_ERROR_REFUSED, "all of its %u senders have joined already",
                  receiver->senders);
    while (receiver->ranks[receiver->lowest_free_rank].taken)
      receiver->lowest_free_rank++;
    *rank = receiver->lowest_free_rank;
  }
  if (*rank >= receiver->senders)
    return fail(why, ASK_ERROR_REFUSED, "rank %u is out of range: the task has ranks 0 to %u",
                *rank, receiver->senders - 1);
  MARK_IF(receiver->ranks[*rank].taken, "receiver: rank comes twice");
  if (receiver->ranks[*rank].taken)
    return fail(why, ASK_ERROR_REFUSED, "rank %u has joined already", *rank);
  return ASK_OK;
}

void receiver_on_join(struct link *link, const struct message *message) {
  const struct task_identity *task = &message->join.task;
  bool is_tie = false;
  struct receiver *receiver = find_receiver(link, task, &is_tie);
  struct failure why = {0};
  if (check_open(receiver, task, &why) || !receiver) {
    link_refuse(link, message->session, &why, true);
    return;
  }
  uint32_t rank = message->join.rank;
  if (!check_terms(receiver, task, &why) && is_tie && receiver->joined < receiver->senders)
    fail(&why, ASK_ERROR_REFUSED, "several runs of it are open: give an address or a run id");
  if (!why.status && !choose_rank(receiver, &rank, &why) &&
      !member_open(receiver, link, message->session, rank))
    fail_no_memory(&why);
  if (!why.status)
    return;
  node_log(link->node, ASK_LOG_INFO, "task \"%s\" refused a sender at %s: %s", task->name,
           address_show(&link->peer).text, why.message);
  memcpy(receiver->last_refusal, why.message, sizeof receiver->last_refusal);
  link_refuse(link, message->session, &why, false);
}
