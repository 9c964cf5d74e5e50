#include "core/switch/inspection.h"

#include <stdlib.h>

static void add_tenant(struct inspection *self, const struct message_tenant *tenant) {
  if (self->count == self->capacity) {
    size_t capacity = 2 * self->capacity + 16;
    struct message_tenant *grown = realloc(self->tenants, capacity * sizeof *grown);
    if (!grown) {
      fail_no_memory(&self->failure);
      return;
    }
    self->tenants = grown;
    self->capacity = capacity;
  }
  self->tenants[self->count++] = *tenant;
}

static int by_id(const void *a, const void *b) {
  const struct message_tenant *first = a, *second = b;
  return (first->id > second->id) - (first->id < second->id);
}

static void conclude(struct inspection *self) {
  session_end(&self->session, &self->failure);
  actor_stop(&self->actor);
  if (self->count)
    qsort(self->tenants, self->count, sizeof *self->tenants, by_id);
  self->config.on_over(self->config.user);
}

/* Each address gets one try: a switch that is not there is news in itself. */
static void on_end(struct inspection *self, const struct message_end *end) {
  if (!end->status && self->has_summary)
    self->is_whole = true;
  else if (self->has_summary || self->dial.attempts >= self->dial.endpoint.count ||
           !dial_retries(&self->dial, end, self->node->now))
    fail(&self->failure, dial_status(end, ASK_ERROR_SWITCH), "cannot inspect the switch at %s: %s",
         self->dial.where, end->text);
}

static void on_message(struct session *session, const struct message *message) {
  struct inspection *self = CONTAINER_OF(session, struct inspection, session);
  if (message->type == MESSAGE_END) {
    on_end(self, &message->end);
  } else if (message->type == MESSAGE_SUMMARY) {
    self->summary = message->summary;
    self->has_summary = true;
  } else if (message->type == MESSAGE_TENANT && self->has_summary) {
    add_tenant(self, &message->tenant);
  }
  if (inspection_is_over(self))
    conclude(self);
  else
    actor_wake(&self->actor);
}

static void run_inspection(struct actor *actor) {
  struct inspection *self = CONTAINER_OF(actor, struct inspection, actor);

  uint64_t timeout = self->config.timeout;
  if (actor_due(actor, self->opened_at + timeout, self->node->now) && self->dial.attempts)
    fail(&self->failure, ASK_ERROR_SWITCH, "cannot inspect the switch at %s: %s in %g s",
         self->dial.where,
         endpoint_is_unresolved(&self->dial.endpoint) ? self->dial.problem : "no answer",
         seconds_of(timeout));
  else if (!dial_step(&self->dial, &self->session, actor, self->node, timeout,
                      &(struct message){.type = MESSAGE_INSPECT}))
    fail_no_memory(&self->failure);
  if (self->failure.status)
    conclude(self);
}

void inspection_start(struct inspection *self, struct node *node,
                      const struct inspection_config *config) {
  *self = (struct inspection){
      .node = node, .config = *config, .opened_at = node->now, .session.on_message = on_message};
  dial_init(&self->dial, &config->controller);
  actor_start(&self->actor, &node->schedule, run_inspection);
}

void inspection_free(struct inspection *self) {
  free(self->tenants);
}
