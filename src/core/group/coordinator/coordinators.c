#include "core/group/coordinator/coordinators.h"

#include <stdio.h>

/* The ranks hear of a collision only after it, so that a restart finds the name open again. */
#define CLOSED_TIME SECOND
#define GIVE_RUN_ID "if two jobs use this name, give each a run id of its own in ASK_RUN"

static bool has_name(const struct coordinator *self, const struct link *link,
                     const struct message_enter *terms) {
  return self->listener == link->listener && strcmp(self->roster.terms.group, terms->group) == 0 &&
         self->roster.terms.resumes == terms->resumes &&
         (!self->failure.status || self->has_collided);
}

static bool has_room(const struct coordinator *self, const struct message_enter *terms) {
  return terms->ranks == self->roster.terms.ranks && !self->roster.ranks[terms->rank].has_entered;
}

/* A group that has formed makes way for the next of its own processes. It also does for any, once
 * the join timeout has passed, since the rest of a job that it has ranks of would have come. */
static bool collides(const struct coordinator *self, const struct message_enter *terms) {
  if (!roster_is_full(&self->roster))
    return !has_room(self, terms);
  if (!coordinator_may_be_mixed(self) || terms->ranks != self->roster.terms.ranks)
    return false;
  MARK_IF(!self->formation.is_formed, "admission: a second claim while the group settles");
  if (!self->formation.is_formed)
    return true;
  bool is_next = self->roster.ranks[terms->rank].process == terms->process;
  bool is_late = self->node->now >= self->opened_at + self->roster.terms.join_timeout;
  MARK_IF(is_next, "admission: a process opens its next group early");
  MARK_IF(!is_next && is_late, "admission: a later job works beside its namesake");
  MARK_IF(!is_next && !is_late, "admission: a second claim while the group works");
  return !is_next && !is_late;
}

static void collide(struct coordinator *self, const struct link *link,
                    const struct message_enter *terms) {
  struct failure why = {0};
  if (terms->ranks != self->roster.terms.ranks)
    fail(&why, ASK_ERROR_REFUSED,
         "the ranks disagree on their number: rank %u has %u, and rank %u has %u; " GIVE_RUN_ID,
         self->roster.terms.rank, self->roster.terms.ranks, terms->rank, terms->ranks);
  else
    fail(&why, ASK_ERROR_REFUSED, "rank %u came twice to %s: from %s, and from %s; " GIVE_RUN_ID,
         terms->rank, group_title(terms).text,
         address_show(&self->roster.ranks[terms->rank].peer).text, address_show(&link->peer).text);
  coordinator_collide(self, &why, countdown_of(CLOSED_TIME, self->node->now));
}

struct namesakes {
  struct coordinator *with_room, *collided, *of_other_run;
};

static struct namesakes meet_namesakes(struct coordinator *all, const struct link *link,
                                       const struct message_enter *terms) {
  struct namesakes found = {0};
  for (struct coordinator *each = all; each; each = each->next) {
    if (!has_name(each, link, terms))
      continue;
    if (!is_same_group(&each->roster.terms, terms)) {
      MARK("admission: another run has the name");
      if (!roster_is_full(&each->roster)) {
        coordinator_note_other_run(each, terms);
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
         run_title(&of_other_run->roster.terms).text, run_title(&message->enter).text);
  fail(&why, ASK_ERROR_REFUSED, "no group of that name is forming there");
  link_refuse(link, message->session, &why, true);
}

static bool on_session(struct role *role, struct link *link, const struct message *message) {
  struct coordinators *coordinators = CONTAINER_OF(role, struct coordinators, role);
  struct controller *controller = coordinators->controller;
  /* The ranks look first, so this is for one that has yet to hear that its group has formed. */
  if (message->type == MESSAGE_MEET)
    link_refuse(link, message->session, &(struct failure){ASK_ERROR_PEER, "it is in no such group"},
                true);
  if (message->type != MESSAGE_ENTER)
    return false;
  struct namesakes found = meet_namesakes(coordinators->all, link, &message->enter);
  struct coordinator *self = found.with_room;
  /* At any other listener, only the process's own rank 0 opens a group. */
  bool may_open = link_is_local(link) || link->listener == controller->listener;
  if (!self && !found.collided && !may_open) {
    refuse_for_now(link, message, found.of_other_run);
    return true;
  }
  if (!self && !found.collided && !controller_takes_guests(controller, link, message))
    return true;
  if (!self && !(self = coordinator_open(&coordinators->all, controller, coordinators->kernels,
                                         link, &message->enter))) {
    link_refuse(link, message->session, &(struct failure){ASK_ERROR_MEMORY, "out of memory"},
                false);
    return true;
  }
  if (found.of_other_run)
    coordinator_note_other_run(self, &found.of_other_run->roster.terms);
  if (found.collided)
    coordinator_collide(self, &found.collided->failure, found.collided->hold);
  coordinator_admit(self, link, message);
  return true;
}

static struct coordinator *all_of(const struct guests *guests) {
  return CONTAINER_OF(guests, struct coordinators, guests)->all;
}

static void count_groups(const struct guests *guests, struct message_summary *summary) {
  for (const struct coordinator *each = all_of(guests); each; each = each->next)
    summary->groups++;
}

static void describe_groups(const struct guests *guests, struct session *session) {
  for (const struct coordinator *each = all_of(guests); each; each = each->next) {
    struct message message = {.type = MESSAGE_TENANT,
                              .tenant = {.id = each->id,
                                         .is_group = true,
                                         .age = each->node->now - each->opened_at,
                                         .cells = each->formation.lease.terms.cells,
                                         .calls = each->roster.ranks->standing.completed,
                                         .report = {.senders = each->roster.terms.ranks,
                                                    .joined = each->roster.entered}}};
    memcpy(message.tenant.name, each->roster.terms.group, sizeof message.tenant.name);
    session_send(session, &message);
  }
}

static void end_groups(struct guests *guests, const struct failure *why, bool only_with_cells) {
  struct coordinator *each, *following;
  DL_FOREACH_SAFE (all_of(guests), each, following) {
    if (!only_with_cells || each->formation.lease.controller)
      coordinator_end(each, why);
  }
}

void coordinators_init(struct coordinators *self, struct controller *controller,
                       struct user_kernels kernels) {
  *self = (struct coordinators){.role.on_session = on_session,
                                .guests = {count_groups, describe_groups, .end = end_groups},
                                .controller = controller,
                                .kernels = kernels};
  node_add_role(controller->node, &self->role);
  controller_add_guests(controller, &self->guests);
}
