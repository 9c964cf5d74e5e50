#include "core/group/coordinator/coordinator.h"

#include <stdio.h>

/* A rank that started before its switch dials every 128 ms, and a name often has two addresses. */
#define SETTLING_TIME (400 * MILLISECOND)

void coordinator_end(struct coordinator *self, const struct failure *why) {
  node_log(self->node, ASK_LOG_INFO, "%s ended: %s", group_title(&self->roster.terms).text,
           why->message);
  roster_close(&self->roster, why);
  proposals_free(&self->proposals);
  order_log_free(&self->orders.log);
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
      !self->roster.terms.resumes && !self->failure.status)
    formation_form(&self->formation, &self->roster);
  check_arrivals(self);
  if (!self->failure.status)
    orders_move_if_halted(&self->orders);
  bool is_working = self->formation.is_formed || self->orders.has_moved;
  if (is_working) {
    proposals_check_timeout(&self->proposals);
    standings_check_timeout(&self->standings);
  }
  struct failure why = self->failure;
  uint32_t leaver;
  if (!why.status && !(is_working && standings_let_leave(&self->standings, &leaver)))
    return;
  if (!why.status)
    snprintf(why.message, sizeof why.message, "rank %u has left the group", leaver);
  coordinator_end(self, &why);
}

static void on_message(struct roster *roster, uint32_t rank, const struct message *message) {
  struct coordinator *self = CONTAINER_OF(roster, struct coordinator, roster);
  bool is_working = self->formation.is_formed || self->orders.has_moved;
  if (message->type == MESSAGE_STANDING && (is_working || roster->terms.resumes))
    standings_take(&self->standings, rank, &message->standing);
  else if (message->type == MESSAGE_ORDER && !is_working && roster->terms.resumes)
    orders_recall(&self->orders, &message->order);
  else if (message->type == MESSAGE_POST && is_working)
    proposals_add(&self->proposals, rank, &message->post);
  else if (message->type == MESSAGE_REDO && is_working)
    orders_redo(&self->orders, &message->redo);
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
      .roster = {controller, &self->actor, &self->failure, .on_message = on_message},
      .formation = {.kernels = kernels},
      .orders = {.roster = &self->roster},
      .proposals = {.orders = &self->orders},
      .standings = {.roster = &self->roster},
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
