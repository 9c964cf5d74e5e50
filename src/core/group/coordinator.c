#include "core/group/coordinator.h"

#include "core/controller.h"
#include "core/party.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS_NAMED = 8 };

struct rank_list rank_list_of(const bool *is_named, uint32_t ranks) {
  char numbers[sizeof(struct rank_list) - 16] = "";
  size_t used = 0, named = 0;
  for (uint32_t rank = 0; rank < ranks; rank++)
    if (is_named[rank] && named++ < MOST_RANKS_NAMED)
      used += (size_t)snprintf(numbers + used, sizeof numbers - used, used ? ", %u" : "%u", rank);
  struct rank_list list;
  snprintf(list.text, sizeof list.text, "rank%s %s%s", named > 1 ? "s" : "", numbers,
           named > MOST_RANKS_NAMED ? ", ..." : "");
  return list;
}

static void end_group(struct coordinator *self, const struct failure *why) {
  node_log(self->node, ASK_LOG_INFO, "%s ended: %s", group_title(&self->terms).text, why->message);
  for (struct delegate *each = self->ranks; each < self->ranks + self->terms.ranks; each++) {
    session_end(&each->session, why);
    echo_stop(&each->echo);
  }
  coordinator_drop_proposals(self);
  pool_lease_close(&self->lease);
  actor_stop(&self->actor);
  DL_DELETE(self->node->coordinators, self);
  free(self);
}

void coordinators_end(struct node *node, const struct failure *why) {
  struct coordinator *each, *following;
  DL_FOREACH_SAFE (node->coordinators, each, following) {
    end_group(each, why);
  }
}

void coordinators_lose_pools(struct node *node, const char *reason) {
  struct failure why = {0};
  fail(&why, ASK_ERROR_SWITCH, "lost the %s switch: %s", node->controller->backend->name, reason);
  struct coordinator *each, *following;
  DL_FOREACH_SAFE (node->coordinators, each, following) {
    if (each->lease.node)
      end_group(each, &why);
  }
}

static void on_message(struct session *session, const struct message *message) {
  struct delegate *delegate = CONTAINER_OF(session, struct delegate, session);
  struct coordinator *self = delegate->coordinator;
  uint32_t rank = (uint32_t)(delegate - self->ranks);
  if (message->type == MESSAGE_END) {
    fail(&self->failure, status_from_peer(&message->end),
         message->end.lost ? "lost rank %u at %s: %s" : "rank %u at %s failed: %s", rank,
         address_show(&delegate->peer).text, message->end.text);
  } else if (message->type == MESSAGE_READY && !delegate->is_ready) {
    delegate->is_ready = true;
    delegate->ready = message->ready;
    self->ready++;
  } else if (message->type == MESSAGE_POST && self->is_formed) {
    coordinator_on_post(self, rank, &message->post);
  } else if (message->type == MESSAGE_COMPLETED) {
    delegate->completed = message->completed;
  } else if (message->type == MESSAGE_LEAVE && !self->has_leaver) {
    self->has_leaver = true;
    self->leaver = rank;
  }
  actor_wake(&self->actor);
}

static void check_arrivals(struct coordinator *self) {
  if (self->entered == self->terms.ranks ||
      !actor_due(&self->actor, self->opened_at + self->terms.join_timeout, self->node->now))
    return;
  bool is_absent[ASK_MAX_RANKS];
  for (uint32_t rank = 0; rank < self->terms.ranks; rank++)
    is_absent[rank] = !self->ranks[rank].has_entered;
  const char *other_run = self->other_run.text;
  fail(&self->failure, ASK_ERROR_TIMEOUT, "timed out after %g s: %s of %u never joined %s%s%s%s",
       seconds_of(self->terms.join_timeout), rank_list_of(is_absent, self->terms.ranks).text,
       self->terms.ranks, group_title(&self->terms).text,
       *other_run ? ", though some came under its name with " : "", other_run,
       *other_run || *self->terms.run ? "; " SHARE_RUN_ID : "");
}

/* A rank that leaves may hold results that others have yet to get. */
static bool may_disband(const struct coordinator *self) {
  for (uint32_t rank = 0; rank < self->terms.ranks; rank++)
    if (self->ranks[rank].completed < self->calls)
      return false;
  return true;
}

static bool has_live_rank(const struct coordinator *self) {
  for (uint32_t rank = 0; rank < self->terms.ranks; rank++)
    if (self->ranks[rank].session.link)
      return true;
  return false;
}

static void run_coordinator(struct actor *actor) {
  struct coordinator *self = CONTAINER_OF(actor, struct coordinator, actor);
  bool is_held = !countdown_is_over(&self->hold, actor, self->node->now);
  if (is_held && self->has_collided && has_live_rank(self))
    return;
  if (!is_held && !self->is_formed && self->ready == self->terms.ranks && !self->failure.status)
    coordinator_form(self);
  check_arrivals(self);
  coordinator_check_proposals(self);
  if (!self->failure.status && !(self->has_leaver && may_disband(self)))
    return;
  struct failure why = self->failure;
  if (!why.status)
    snprintf(why.message, sizeof why.message, "rank %u has left the group", self->leaver);
  end_group(self, &why);
}

struct coordinator *coordinator_open(const struct link *link, const struct message_enter *terms) {
  struct coordinator *self = calloc(1, sizeof *self + terms->ranks * sizeof *self->ranks);
  if (!self)
    return NULL;
  self->node = link->node;
  self->listener = link->listener;
  self->id = ++link->node->controller->tenants;
  self->terms = *terms;
  self->terms.timeout = timeout_of_peer(terms->timeout);
  self->terms.join_timeout = timeout_of_peer(terms->join_timeout);
  self->opened_at = link->node->now;
  actor_start(&self->actor, &link->node->schedule, run_coordinator);
  DL_APPEND(link->node->coordinators, self);
  return self;
}

bool coordinator_admit(struct coordinator *self, struct link *link, const struct message *message) {
  const struct message_enter *terms = &message->enter;
  struct delegate *delegate = &self->ranks[terms->rank];
  *delegate = (struct delegate){
      .coordinator = self,
      .session = {.timeout = timeout_of_peer(terms->timeout), .on_message = on_message},
      .peer = link->peer,
      .has_entered = true,
      .requires_switch = terms->requires_switch,
      .avoids_switch = terms->avoids_switch,
      .process = terms->process,
      .leaf = terms->leaf};
  actor_wake(&self->actor);
  if (!echo_start(&delegate->echo, self->node, node_new_generation(self->node)) ||
      !session_accept(&delegate->session, link, message->session)) {
    fail_no_memory(&self->failure);
    return false;
  }
  self->entered++;
  self->terms.timeout = MIN(self->terms.timeout, delegate->session.timeout);
  send_admitted(&delegate->session, delegate->echo.sink.generation);
  return true;
}
