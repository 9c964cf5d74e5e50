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
  node_log(self->node, ASK_LOG_INFO, "group \"%s\" ended: %s", self->terms.group, why->message);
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
    if (++self->ready == self->terms.ranks && !self->failure.status)
      coordinator_form(self);
  } else if (message->type == MESSAGE_POST && self->ready == self->terms.ranks) {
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
  fail(&self->failure, ASK_ERROR_TIMEOUT,
       "timed out after %g s: %s of %u never joined group \"%s\"",
       seconds_of(self->terms.join_timeout), rank_list_of(is_absent, self->terms.ranks).text,
       self->terms.ranks, self->terms.group);
}

/* A rank that leaves may hold results that others have yet to get. */
static bool may_disband(const struct coordinator *self) {
  for (uint32_t rank = 0; rank < self->terms.ranks; rank++)
    if (self->ranks[rank].completed < self->calls)
      return false;
  return true;
}

static void run_coordinator(struct actor *actor) {
  struct coordinator *self = CONTAINER_OF(actor, struct coordinator, actor);
  check_arrivals(self);
  coordinator_check_proposals(self);
  if (!self->failure.status && !(self->has_leaver && may_disband(self)))
    return;
  struct failure why = self->failure;
  if (!why.status)
    snprintf(why.message, sizeof why.message, "rank %u has left the group", self->leaver);
  end_group(self, &why);
}

/* A group that is whole makes way for the next of its name. */
static struct coordinator *find_forming(const struct link *link,
                                        const struct message_enter *terms) {
  struct coordinator *each;
  DL_FOREACH (link->node->coordinators, each) {
    if (each->entered < each->terms.ranks && !each->failure.status &&
        each->listener == link->listener && is_same_group(&each->terms, terms))
      return each;
  }
  return NULL;
}

static struct coordinator *open_group(const struct link *link, const struct message_enter *terms) {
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

static int admit(struct coordinator *self, struct link *link, const struct message *message) {
  const struct message_enter *terms = &message->enter;
  struct failure *failure = &self->failure;
  if (terms->ranks != self->terms.ranks)
    return fail(failure, ASK_ERROR_REFUSED,
                "the ranks disagree on their number: rank %u has %u, and rank %u has %u",
                self->terms.rank, self->terms.ranks, terms->rank, terms->ranks);
  struct delegate *delegate = &self->ranks[terms->rank];
  if (delegate->has_entered)
    return fail(failure, ASK_ERROR_REFUSED, "rank %u came twice: from %s, and from %s", terms->rank,
                address_show(&delegate->peer).text, address_show(&link->peer).text);
  *delegate = (struct delegate){
      .coordinator = self,
      .session = {.timeout = timeout_of_peer(terms->timeout), .on_message = on_message},
      .peer = link->peer,
      .has_entered = true,
      .leaf = terms->leaf};
  if (!echo_start(&delegate->echo, self->node, node_new_generation(self->node)) ||
      !session_accept(&delegate->session, link, message->session))
    return fail_no_memory(failure);
  self->entered++;
  self->terms.timeout = MIN(self->terms.timeout, delegate->session.timeout);
  session_send(
      &delegate->session,
      &(struct message){.type = MESSAGE_ADMITTED, .probe_token = delegate->echo.sink.generation});
  return ASK_OK;
}

void coordinator_on_enter(struct link *link, const struct message *message) {
  struct coordinator *self = find_forming(link, &message->enter);
  /* At any other listener, only the process's own rank 0 opens a group. */
  bool may_open = link_is_local(link) || link->listener == link->node->controller->listener;
  if (!self && may_open && !controller_takes_groups(link->node->controller, link, message))
    return;
  if (!self && !may_open)
    link_refuse(link, message->session,
                &(struct failure){ASK_ERROR_REFUSED, "no group of that name is forming there"},
                true);
  else if (!self && !(self = open_group(link, &message->enter)))
    link_refuse(link, message->session, &(struct failure){ASK_ERROR_MEMORY, "out of memory"},
                false);
  else if (admit(self, link, message))
    link_refuse(link, message->session, &self->failure, false);
  if (self)
    actor_wake(&self->actor);
}
