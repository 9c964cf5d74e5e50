#include "core/group/coordinator/coordinator.h"

#include <stdio.h>

/* A rank that started before its switch dials every 128 ms, and a name often has two addresses. */
#define SETTLING_TIME (400 * MILLISECOND)

void coordinator_end(struct coordinator *self, const struct failure *why) {
  node_log(self->node, ASK_LOG_INFO, "%s ended: %s", group_title(&self->roster.terms).text,
           why->message);
  roster_close(&self->roster, why);
  proposals_free(&self->proposals);
  redo_orders_free(&self->redo_orders);
  formation_free(&self->formation);
  actor_stop(&self->actor);
  DL_DELETE(*self->list, self);
  free(self);
}

static void check_arrivals(struct coordinator *self) {
  if (roster_is_full(&self->roster) ||
      !actor_due(&self->actor, self->opened_at + self->roster.terms.join_timeout, self->node->now))
    return;
  bool is_absent[ASK_MAX_RANKS];
  for (uint32_t rank = 0; rank < self->roster.terms.ranks; rank++)
    is_absent[rank] = !self->roster.ranks[rank].has_entered;
  const char *other_run = self->other_run.text;
  fail(&self->failure, ASK_ERROR_TIMEOUT, "timed out after %g s: %s of %u never joined %s%s%s%s",
       seconds_of(self->roster.terms.join_timeout),
       rank_list_of(is_absent, self->roster.terms.ranks).text, self->roster.terms.ranks,
       group_title(&self->roster.terms).text,
       *other_run ? ", though some came under its name with " : "", other_run,
       *other_run || *self->roster.terms.run ? "; " SHARE_RUN_ID : "");
}

/* A rank that leaves may hold results that others have yet to get. */
static bool may_disband(const struct coordinator *self) {
  for (uint32_t rank = 0; rank < self->roster.terms.ranks; rank++)
    if (self->roster.ranks[rank].completed < self->proposals.calls)
      return false;
  return true;
}

static bool has_live_rank(const struct coordinator *self) {
  for (uint32_t rank = 0; rank < self->roster.terms.ranks; rank++)
    if (self->roster.ranks[rank].session.link)
      return true;
  return false;
}

static void run_coordinator(struct actor *actor) {
  struct coordinator *self = CONTAINER_OF(actor, struct coordinator, actor);
  bool is_held = !countdown_is_over(&self->hold, actor, self->node->now);
  if (is_held && self->has_collided && has_live_rank(self))
    return;
  if (!is_held && !self->formation.is_formed && self->roster.ready == self->roster.terms.ranks &&
      !self->failure.status)
    formation_form(&self->formation, &self->roster);
  check_arrivals(self);
  proposals_check_timeout(&self->proposals);
  if (!self->failure.status && !(self->roster.has_leaver && may_disband(self)))
    return;
  struct failure why = self->failure;
  if (!why.status)
    snprintf(why.message, sizeof why.message, "rank %u has left the group", self->roster.leaver);
  coordinator_end(self, &why);
}

static void on_post(struct roster *roster, uint32_t rank, const struct message_post *post) {
  struct coordinator *self = CONTAINER_OF(roster, struct coordinator, roster);
  if (self->formation.is_formed)
    proposals_add(&self->proposals, rank, post);
}

static void on_redo(struct roster *roster, uint32_t rank, const struct message_redo *redo) {
  struct coordinator *self = CONTAINER_OF(roster, struct coordinator, roster);
  if (self->formation.is_formed)
    redo_orders_take(&self->redo_orders, roster, rank, redo);
}

struct coordinator *coordinator_open(struct coordinator **list, struct controller *controller,
                                     struct user_kernels kernels, const struct link *link,
                                     const struct message_enter *terms) {
  struct coordinator *self = malloc(sizeof *self);
  if (!self)
    return NULL;
  *self = (struct coordinator){
      .node = link->node,
      .listener = link->listener,
      .id = controller_new_tenant_id(controller),
      .opened_at = link->node->now,
      .roster = {controller, &self->actor, &self->failure, on_post, .on_redo = on_redo},
      .proposals = {&self->roster, &self->formation, .kernels = kernels},
      .list = list};
  if (!roster_open(&self->roster, terms)) {
    free(self);
    return NULL;
  }
  actor_start(&self->actor, &link->node->schedule, run_coordinator);
  DL_APPEND(*list, self);
  return self;
}

void coordinator_admit(struct coordinator *self, struct link *link, const struct message *message) {
  if (!roster_admit(&self->roster, link, message))
    link_refuse(link, message->session, &self->failure, false);
  else if (roster_is_full(&self->roster) && coordinator_may_be_mixed(self) && !self->has_collided)
    self->hold = countdown_of(SETTLING_TIME, link->node->now);
}

void coordinator_collide(struct coordinator *self, const struct failure *why,
                         struct countdown hold) {
  fail_like(&self->failure, why);
  self->has_collided = true;
  self->hold = hold;
  actor_wake(&self->actor);
}

void coordinator_note_other_run(struct coordinator *self, const struct message_enter *other) {
  self->other_run = run_title(other);
}
