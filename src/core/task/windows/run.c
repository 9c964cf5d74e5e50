#include "core/task/windows/run.h"

struct attendance {
  uint32_t joined, ended, nameless, unending;
  const struct member *lost;
};

/* A next run would go on with it, as with a log that is followed. */
static bool has_input_left(const struct member_record *record) {
  bool has_finished = record->stage == MEMBER_FINISHED || record->stage == MEMBER_OF_EARLIER_RUN;
  return record->position.size &&
         (has_finished ? record->is_stopping : record->claim.pace != ASK_PACE_UNORDERED);
}

static struct attendance attendance_of(const struct members *members) {
  struct attendance count = {0};
  for (const struct member *each = members->all; each && members->welcome.senders;
       each = each->by_id.next) {
    bool is_lost = member_is_lost(each), has_joined = each->record.stage <= MEMBER_FINISHED;
    count.joined += has_joined;
    count.nameless += has_joined && !each->record.id[0];
    count.unending += has_input_left(&each->record);
    count.ended += each->record.stage == MEMBER_FINISHED || (is_lost && each->is_overdue);
    count.lost = is_lost ? each : count.lost;
  }
  return count;
}

void run_step(struct run *self, const struct members *members) {
  struct party *party = members->party;
  uint32_t senders = members->welcome.senders;
  struct attendance count = attendance_of(members);
  if (count.joined != self->joined)
    self->joined_at = party->node->now;
  self->joined = count.joined;
  if (count.joined < senders &&
      actor_due(&party->actor, self->joined_at + party->config.join_timeout, party->node->now))
    fail(&self->failure, ASK_ERROR_TIMEOUT,
         "timed out after %g s waiting for senders: %u of %u never joined task \"%s\"",
         seconds_of(party->config.join_timeout), senders - count.joined, senders,
         party->config.task.name);
  if (!senders || count.ended < MAX(senders, count.joined))
    return;
  self->is_over = !count.lost;
  if (count.lost)
    member_explain_loss(count.lost, &self->failure);
}

void run_check_newcomer(const struct members *members, const struct member *known,
                        struct failure *why) {
  uint32_t senders = members->welcome.senders;
  if (senders && (!known || known->record.stage > MEMBER_FINISHED) &&
      attendance_of(members).joined >= senders)
    fail(why, ASK_ERROR_REFUSED,
         "more senders came than the %u expected: without --senders, they may come and go",
         senders);
}

bool run_cannot_resume(const struct members *members) {
  return attendance_of(members).nameless;
}

bool run_has_begun(const struct members *members) {
  return attendance_of(members).joined;
}

bool run_leaves_nothing(const struct run *self, const struct members *members) {
  struct attendance count = attendance_of(members);
  return count.nameless || ((self->is_over || self->failure.status) && !count.unending);
}

void run_retire(const struct run *self, struct members *members) {
  for (struct member *each = members->all; each && (self->is_over || self->failure.status);
       each = each->by_id.next)
    member_record_retire(&each->record);
}
