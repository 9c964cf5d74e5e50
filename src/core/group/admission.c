/* Which group a rank that comes belongs to. Two jobs with one name and run look alike, until some
 * rank is claimed twice. So a group that is whole waits a moment for a second claim before it
 * forms, and one that gets such a claim collects the rest of both jobs before it fails them all. */
#include "core/controller.h"
#include "core/group/coordinator.h"

#include <stdio.h>

/* A rank that started before its switch dials every 128 ms, and a name often has two addresses. */
#define SETTLING_TIME (400 * MILLISECOND)
/* The ranks hear of a collision only after it, so that a restart finds the name open again. */
#define CLOSED_TIME SECOND
#define GIVE_RUN_ID "if two jobs use this name, give each a run id of its own in ASK_RUN"

static bool is_whole(const struct coordinator *self) {
  return self->entered == self->terms.ranks;
}

static bool may_be_mixed(const struct coordinator *self) {
  return self->terms.ranks > 1 && !self->terms.is_unique;
}

static bool has_name(const struct coordinator *self, const struct link *link,
                     const struct message_enter *terms) {
  return self->listener == link->listener && strcmp(self->terms.group, terms->group) == 0 &&
         (!self->failure.status || self->has_collided);
}

static bool has_room(const struct coordinator *self, const struct message_enter *terms) {
  return terms->ranks == self->terms.ranks && !self->ranks[terms->rank].has_entered;
}

/* A group that has formed makes way for the next of its own processes. It also does for any, once
 * the join timeout has passed, since the rest of a job that it has ranks of would have come. */
static bool collides(const struct coordinator *self, const struct message_enter *terms) {
  if (!is_whole(self))
    return !has_room(self, terms);
  if (!may_be_mixed(self) || terms->ranks != self->terms.ranks)
    return false;
  MARK_IF(!self->is_formed, "admission: a second claim while the group settles");
  if (!self->is_formed)
    return true;
  bool is_next = self->ranks[terms->rank].process == terms->process;
  bool is_late = self->node->now >= self->opened_at + self->terms.join_timeout;
  MARK_IF(is_next, "admission: a process opens its next group early");
  MARK_IF(!is_next && is_late, "admission: a later job works beside its namesake");
  MARK_IF(!is_next && !is_late, "admission: a second claim while the group works");
  return !is_next && !is_late;
}

static void collide(struct coordinator *self, const struct link *link,
                    const struct message_enter *terms) {
  if (terms->ranks != self->terms.ranks)
    fail(&self->failure, ASK_ERROR_REFUSED,
         "the ranks disagree on their number: rank %u has %u, and rank %u has %u; " GIVE_RUN_ID,
         self->terms.rank, self->terms.ranks, terms->rank, terms->ranks);
  else
    fail(&self->failure, ASK_ERROR_REFUSED,
         "rank %u came twice to %s: from %s, and from %s; " GIVE_RUN_ID, terms->rank,
         group_title(terms).text, address_show(&self->ranks[terms->rank].peer).text,
         address_show(&link->peer).text);
  self->has_collided = true;
  self->hold = countdown_of(CLOSED_TIME, self->node->now);
  actor_wake(&self->actor);
}

static void share_collision(struct coordinator *self, const struct coordinator *collided) {
  fail_like(&self->failure, &collided->failure);
  self->has_collided = true;
  self->hold = collided->hold;
}

struct namesakes {
  struct coordinator *with_room, *collided, *of_other_run;
};

static struct namesakes meet_namesakes(const struct link *link, const struct message_enter *terms) {
  struct namesakes found = {0};
  for (struct coordinator *each = link->node->coordinators; each; each = each->next) {
    if (!has_name(each, link, terms))
      continue;
    if (!is_same_group(&each->terms, terms)) {
      MARK("admission: another run has the name");
      if (!is_whole(each)) {
        each->other_run = run_title(terms);
        found.of_other_run = each;
      }
      continue;
    }
    MARK_IF(each->has_collided, "admission: a straggler finds the name closed");
    if (!each->has_collided && collides(each, terms))
      collide(each, link, terms);
    if (each->has_collided)
      found.collided = each;
    if (has_room(each, terms))
      found.with_room = each;
  }
  return found;
}

/* The rank's own group may yet open. */
static void refuse_for_now(struct link *link, const struct message *message,
                           const struct coordinator *of_other_run) {
  struct failure why = {0};
  if (of_other_run)
    fail(&why, ASK_ERROR_PEER, "the group there has %s, and this rank has %s; " SHARE_RUN_ID,
         run_title(&of_other_run->terms).text, run_title(&message->enter).text);
  fail(&why, ASK_ERROR_REFUSED, "no group of that name is forming there");
  link_refuse(link, message->session, &why, true);
}

void send_admitted(struct session *session, uint64_t probe_token) {
  const struct controller *controller = session->link->node->controller;
  ask_capabilities now = {.size = sizeof now};
  if (controller->capabilities.cells)
    controller->backend->capabilities(controller->instance, &now);
  struct message message = {.type = MESSAGE_ADMITTED, .admitted.probe_token = probe_token};
  struct message_admitted *admitted = &message.admitted;
  snprintf(admitted->backend, sizeof admitted->backend, "%s",
           controller->capabilities.cells ? controller->backend->name : "none");
  snprintf(admitted->fault, sizeof admitted->fault, "%s", now.fault ? now.fault : "");
  session_send(session, &message);
}

void coordinator_on_enter(struct link *link, const struct message *message) {
  struct controller *controller = link->node->controller;
  struct namesakes found = meet_namesakes(link, &message->enter);
  struct coordinator *self = found.with_room;
  /* At any other listener, only the process's own rank 0 opens a group. */
  bool may_open = link_is_local(link) || link->listener == controller->listener;
  if (!self && !found.collided && !may_open) {
    refuse_for_now(link, message, found.of_other_run);
    return;
  }
  if (!self && !found.collided && !controller_takes_groups(controller, link, message))
    return;
  if (!self && !(self = coordinator_open(link, &message->enter))) {
    link_refuse(link, message->session, &(struct failure){ASK_ERROR_MEMORY, "out of memory"},
                false);
    return;
  }
  if (found.of_other_run)
    self->other_run = run_title(&found.of_other_run->terms);
  if (found.collided)
    share_collision(self, found.collided);
  if (!coordinator_admit(self, link, message))
    link_refuse(link, message->session, &self->failure, false);
  else if (is_whole(self) && may_be_mixed(self) && !self->has_collided)
    self->hold = countdown_of(SETTLING_TIME, link->node->now);
}
