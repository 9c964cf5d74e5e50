#include "core/inspection.h"

#include <stdlib.h>

static void add_tenant(struct inspection *self, const struct message_tenant *tenant) {
  if (self->count == self->capacity) {
    size_t capacity = 2 * self->capacity + 16;
    struct message_tenant *grown = realloc(self->tenants, capacity * sizeof *grown);
    if (!grown) {
      fail_no_memory(&self->party.failure);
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
  session_end(&self->session, &self->party.failure);
  actor_stop(&self->party.actor);
  if (self->count)
    qsort(self->tenants, self->count, sizeof *self->tenants, by_id);
  party_changed(&self->party);
}

/* Each address gets one try: a switch that is not there is news in itself. */
static void on_end(struct inspection *self, const struct message_end *end) {
  if (!end->status && self->has_summary)
    self->is_whole = true;
  else if (self->has_summary || self->dial.attempts >= self->dial.endpoint.count ||
           !dial_retries(&self->dial, end, self->party.node->now))
    fail(&self->party.failure, dial_status(end, ASK_ERROR_SWITCH),
         "cannot inspect the switch at %s: %s", self->dial.where, end->text);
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
    actor_wake(&self->party.actor);
}

static void run_inspection(struct actor *actor) {
  struct inspection *self = CONTAINER_OF(actor, struct inspection, party.actor);
  struct party *party = &self->party;
  uint64_t timeout = party->config.timeout;
  if (actor_due(actor, party->opened_at + timeout, party->node->now) && self->dial.attempts)
    fail(&party->failure, ASK_ERROR_SWITCH, "cannot inspect the switch at %s: %s in %g s",
         self->dial.where,
         endpoint_is_unresolved(&self->dial.endpoint) ? self->dial.problem : "no answer",
         seconds_of(timeout));
  else if (!dial_step(&self->dial, &self->session, actor, party->node, timeout,
                      &(struct message){.type = MESSAGE_INSPECT}))
    fail_no_memory(&party->failure);
  if (party->failure.status)
    conclude(self);
}

void inspection_start(struct inspection *self, struct node *node, const struct party_config *config,
                      const struct endpoint *controller) {
  *self = (struct inspection){.session.on_message = on_message};
  dial_init(&self->dial, controller);
  party_start(&self->party, node, config, run_inspection);
}

void inspection_free(struct inspection *self) {
  free(self->tenants);
}
