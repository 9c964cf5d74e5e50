#include "core/task/receive/receivers.h"

#include <stdio.h>

static bool is_running(const struct receiver *receiver) {
  return !receiver->whole && !receiver->party.failure.status &&
         !(receiver->windows && receiver->windows->is_ending);
}

static bool run_matches(const struct receiver *receiver, const struct task_identity *task) {
  return !task->run[0] || strcmp(task->run, receiver->party.config.task.run) == 0;
}

/* The best match among the receivers of that name, so that a refusal can say what differs. */
static struct receiver *find_receiver(struct receiver *all, const struct link *link,
                                      const struct task_identity *task, bool *is_tie) {
  struct receiver *receiver, *best = NULL;
  int best_score = -1;
  DL_FOREACH (all, receiver) {
    const struct task_identity *known = &receiver->party.config.task;
    if (strcmp(known->name, task->name) != 0 ||
        (link->listener && receiver->listener != link->listener))
      continue;
    int score = 8 * (known->partition == task->partition) + 4 * run_matches(receiver, task) +
                2 * is_running(receiver) +
                (receiver->membership.joined < receiver->membership.senders);
    if (score >= best_score) {
      *is_tie = score == best_score;
      best = receiver;
      best_score = score;
    }
  }
  return best;
}

/* Reasons that may pass, since the run that the sender means could be about to open. */
static int check_open(const struct receiver *receiver, const struct message_join *join,
                      struct failure *why) {
  const struct task_identity *task = &join->task;
  if (!receiver)
    return fail(why, ASK_ERROR_REFUSED, "no task of that name is open there");
  const struct task_identity *known = &receiver->party.config.task;
  if (known->partition != task->partition && known->partitions == task->partitions)
    return fail(why, ASK_ERROR_REFUSED, "partition %u is open there, and the sender looks for %u",
                known->partition, task->partition);
  bool is_meant = !receiver->windows && task->run[0] && run_matches(receiver, task);
  bool may_be_repeat = (join->has_rank || join->id[0]) && receiver->whole &&
                       receiver->defers_verdict && !receiver->party.failure.status;
  if (!is_running(receiver) && !is_meant && !may_be_repeat)
    return fail(why, ASK_ERROR_REFUSED, "its last run %s%s",
                receiver->party.failure.status ? "failed: " : "is over",
                receiver_failure_for_senders(receiver)->message);
  if (receiver->windows && windows_are_stuck(receiver->windows) && !join->member.is_rejoin)
    return fail(why, ASK_ERROR_REFUSED,
                "the receiver is still writing a window: is its output blocked?");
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

static void check_schema(const struct schema *of_sender, const struct schema *of_receiver,
                         struct failure *why) {
  if (check_number("columns", of_sender->words, of_receiver->words, why) ||
      check_number("tables", of_sender->is_table, of_receiver->is_table, why))
    return;
  for (size_t i = 0; i < of_sender->words; i++) {
    if (of_sender->ops[i] == ASK_OP_DEFAULT || of_sender->ops[i] == of_receiver->ops[i])
      continue;
    char column[32] = "";
    if (of_sender->words > 1)
      snprintf(column, sizeof column, " of column %zu", i);
    fail(why, ASK_ERROR_REFUSED, "operator%s: the sender has %s, and the receiver has %s", column,
         ask_op_name(of_sender->ops[i]), ask_op_name(of_receiver->ops[i]));
  }
}

static int check_terms(const struct receiver *receiver, const struct message_join *join,
                       struct failure *why) {
  const struct task_identity *task = &join->task, *known = &receiver->party.config.task;
  if (!run_matches(receiver, task))
    fail(why, ASK_ERROR_REFUSED, "run id: the sender has \"%s\", and the receiver has \"%s\"",
         task->run, known->run);
  if (receiver->party.failure.status)
    fail(why, ASK_ERROR_PEER, "the run failed: %s",
         receiver_failure_for_senders(receiver)->message);
  query_compare(receiver->party.config.query, task->query.bytes, task->query.size, why);
  check_schema(&task->schema, &known->schema, why);
  check_number("partitions", task->partitions, known->partitions, why);
  check_number("decimals", task->decimals, known->decimals, why);
  if ((task->window || join->member.is_rejoin) && task->window != known->window)
    fail(why, ASK_ERROR_REFUSED, "window: the sender has %g s, and the receiver has %g s",
         (double)task->window / 1000, (double)known->window / 1000);
  if (known->window && join->has_rank)
    fail(why, ASK_ERROR_REFUSED, "the senders of a task with windows have an --id, and no --rank");
  const char *backend = receiver->lease.terms.backend;
  bool has_switch = receiver->lease.terms.cells || receiver->lease.terms.refusal[0];
  if (join->backend[0] && (!has_switch || strcmp(join->backend, backend) != 0))
    fail(why, ASK_ERROR_BACKEND, "backend: the sender asks for %s, and the receiver has %s",
         join->backend, has_switch && *backend ? backend : "no switch");
  return why->status;
}

static void on_join(struct receivers *self, struct link *link, const struct message *message) {
  const struct message_join *join = &message->join;
  bool is_tie = false;
  struct receiver *receiver = find_receiver(self->all, link, &join->task, &is_tie);
  struct failure why = {0};
  if (check_open(receiver, join, &why) || !receiver) {
    link_refuse(link, message->session, &why, true);
    return;
  }
  if (!check_terms(receiver, join, &why) && is_tie && is_running(receiver))
    fail(&why, ASK_ERROR_REFUSED, "several runs of it are open: give an address or a run id");
  receiver_admit(receiver, link, message, &why);
}

static void on_feed(struct receivers *self, struct link *link, const struct message *opening) {
  struct receiver *receiver;
  DL_SEARCH_SCALAR(self->all, receiver, sessions.token, opening->feed.token);
  struct failure why = {0};
  if (!opening->feed.is_for_receiver)
    fail(&why, ASK_ERROR_REFUSED, NOT_A_SWITCH);
  else if (!receiver || !is_running(receiver))
    fail(&why, ASK_ERROR_REFUSED, "the task is not open there");
  else if (!leaf_receiver_add_feed(&receiver->leaves, link, opening))
    fail_no_memory(&why);
  if (why.status)
    link_refuse(link, opening->session, &why, false);
}

/* A sender whose connection broke before its welcome joins again, under the same name. */
static bool on_session(struct role *role, struct link *link, const struct message *opening) {
  static const struct failure unknown = {ASK_ERROR_PEER, "no such stream"};
  struct receivers *self = CONTAINER_OF(role, struct receivers, role);
  if (opening->type == MESSAGE_JOIN &&
      !streams_resume(&self->streams, link, opening->session, &opening->join.stream))
    on_join(self, link, opening);
  if (opening->type == MESSAGE_RESUME &&
      !streams_resume(&self->streams, link, opening->session, &opening->resume))
    link_refuse(link, opening->session, &unknown, true);
  if (opening->type == MESSAGE_FEED)
    on_feed(self, link, opening);
  return opening->type == MESSAGE_JOIN || opening->type == MESSAGE_RESUME ||
         opening->type == MESSAGE_FEED;
}

void receivers_init(struct receivers *self, struct node *node) {
  *self = (struct receivers){.role.on_session = on_session, .node = node};
  node_add_role(node, &self->role);
}

static bool is_open_already(const struct receivers *self, const struct receiver_config *config) {
  const struct task_identity *task = &config->party.task;
  const struct receiver *other;
  DL_FOREACH (self->all, other) {
    const struct task_identity *known = &other->party.config.task;
    if (!other->whole && !other->party.failure.status && other->listener == config->listener &&
        known->partition == task->partition && strcmp(known->name, task->name) == 0 &&
        strcmp(known->run, task->run) == 0)
      return true;
  }
  return false;
}

struct receiver *receivers_open(struct receivers *self, const struct receiver_config *config,
                                struct failure *failure) {
  if (is_open_already(self, config)) {
    fail(failure, ASK_ERROR_USAGE, "partition %u of task \"%s\" has a receiver here already",
         config->party.task.partition, config->party.task.name);
    disk_close(config->disk);
    vault_close(config->vault);
    return NULL;
  }
  struct receiver *receiver = receiver_open(&self->all, self->node, &self->streams, config);
  if (!receiver)
    fail_no_memory(failure);
  return receiver;
}
