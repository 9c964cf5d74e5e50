#include "core/group/coordinator/roster.h"

#include "core/group/rank_address.h"

#include <stdio.h>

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

static void on_message(struct session *session, const struct message *message) {
  struct rank_session *known = CONTAINER_OF(session, struct rank_session, session);
  struct roster *self = known->roster;
  uint32_t rank = (uint32_t)(known - self->ranks);
  if (message->type == MESSAGE_END && message->end.lost && known->is_relayed) {
    fail(self->failure, ASK_ERROR_SWITCH, "lost rank %u's leaf switch at %s: %s", rank,
         address_show(&known->peer).text, message->end.text);
  } else if (message->type == MESSAGE_END && end_is_silence_notice(&message->end) &&
             !self->terms.is_at_rank_0) {
    fail(self->failure, ASK_ERROR_SWITCH, "lost the switch: rank %u at %s %s", rank,
         address_show(&known->peer).text, message->end.text);
  } else if (message->type == MESSAGE_END) {
    fail(self->failure, status_from_peer(&message->end),
         message->end.lost ? "lost rank %u at %s: %s" : "rank %u at %s failed: %s", rank,
         address_show(&known->peer).text, message->end.text);
  } else if (message->type == MESSAGE_READY && !known->is_ready) {
    known->is_ready = true;
    known->ready = message->ready;
    known->ready.address = address_as_seen(message->ready.address, session->link);
    self->ready++;
  } else if (!self->failure->status) {
    self->on_message(self, rank, message);
  }
  actor_wake(self->owner);
}

bool roster_open(struct roster *self, const struct message_enter *terms) {
  self->terms = *terms;
  self->terms.timeout = timeout_of_peer(terms->timeout);
  self->terms.join_timeout = timeout_of_peer(terms->join_timeout);
  return (self->ranks = calloc(terms->ranks, sizeof *self->ranks)) != NULL;
}

void send_admitted(struct session *session, const struct controller *controller,
                   uint64_t probe_token) {
  const char *fault = controller_capabilities(controller).fault;
  struct message message = {.type = MESSAGE_ADMITTED,
                            .admitted.probe_token =
                                controller->capabilities.cells ? probe_token : 0};
  struct message_admitted *admitted = &message.admitted;
  snprintf(admitted->backend, sizeof admitted->backend, "%s",
           controller->capabilities.cells ? controller->backend->name : "none");
  snprintf(admitted->fault, sizeof admitted->fault, "%s", fault ? fault : "");
  session_send(session, &message);
}

bool roster_admit(struct roster *self, struct link *link, const struct message *message) {
  const struct message_enter *terms = &message->enter;
  struct rank_session *known = &self->ranks[terms->rank];
  *known = (struct rank_session){
      .roster = self,
      .session = {.timeout = timeout_of_peer(terms->timeout), .on_message = on_message},
      .peer = link->peer,
      .has_entered = true,
      .requires_switch = terms->requires_switch,
      .avoids_switch = terms->avoids_switch,
      .compares_shapes = terms->compares_shapes,
      .is_relayed = terms->is_relayed,
      .process = terms->process,
      .leaf = terms->leaf};
  actor_wake(self->owner);
  if (!echo_start(&known->echo, link->node, node_new_generation(link->node)) ||
      !session_accept(&known->session, link, message->session)) {
    fail_no_memory(self->failure);
    return false;
  }
  self->entered++;
  self->terms.timeout = MIN(self->terms.timeout, known->session.timeout);
  send_admitted(&known->session, self->controller, known->echo.sink.generation);
  return true;
}

void roster_send(const struct roster *self, uint32_t rank, struct message *message) {
  session_send(&self->ranks[rank].session, message);
}

void roster_close(struct roster *self, const struct failure *why) {
  for (struct rank_session *each = self->ranks; each < self->ranks + self->terms.ranks; each++) {
    session_end(&each->session, why);
    echo_stop(&each->echo);
  }
  free(self->ranks);
}
