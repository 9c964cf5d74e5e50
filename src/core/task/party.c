#include "core/task/party.h"

void party_start(struct party *party, struct node *node, const struct party_config *config,
                 void (*run)(struct actor *)) {
  *party = (struct party){.node = node, .config = *config, .opened_at = node->now};
  party->config.query = config->query ? config->query : &plain_query;
  actor_start(&party->actor, &node->schedule, run);
}

void party_adopt_terms(struct party *party, const struct message_welcome *welcome) {
  struct task_identity *task = &party->config.task;
  memcpy(task->schema.ops, welcome->schema.ops, sizeof task->schema.ops);
  memcpy(task->run, welcome->run, sizeof task->run);
  task->window = welcome->window;
  task->lateness = task->lateness ? task->lateness : welcome->lateness;
}

void party_check_deadline(struct party *party) {
  uint64_t deadline = party->config.deadline;
  if (deadline && actor_due(&party->actor, party->opened_at + deadline, party->node->now))
    fail(&party->failure, ASK_ERROR_TIMEOUT, "the task's deadline of %g s passed",
         seconds_of(deadline));
}
