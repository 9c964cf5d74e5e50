#include "core/task/members/counting.h"

#define LONGEST_UNSAVED SECOND

static struct member *member_of_span(const struct members *self, const struct span *span) {
  struct member *member;
  HASH_FIND(by_number, self->numbered, &span->rank, sizeof span->rank, member);
  return member && span->first == member->record.counted ? member : NULL;
}

/* One sender's mistake must not end a stream that others share. */
static bool check_terms(struct member *member, const struct checkpoint *checkpoint,
                        struct column_types *types) {
  struct members *self = member->members;
  struct type_conflict conflict;
  struct failure why = {0};
  if (!self->declared[0])
    memcpy(self->declared, checkpoint->declared, sizeof self->declared);
  if (!query_learn_types(self->result->query, types, &checkpoint->types, &conflict))
    fail(&why, ASK_ERROR_REFUSED,
         "the senders' types differ: %s has %s in %s, where the task has %s",
         member_name(member).text, conflict.given, conflict.column.text, conflict.known);
  else if (checkpoint->declared[0] && strcmp(checkpoint->declared, self->declared) != 0)
    fail(&why, ASK_ERROR_REFUSED,
         "the senders disagree on what they send: %s has %s, and another has %s",
         member_name(member).text, checkpoint->declared, self->declared);
  else
    return true;
  if (!members_window(self) || member->address.kind == ADDRESS_LOCAL)
    fail_like(&self->party->failure, &why);
  else
    node_log(self->party->node, ASK_LOG_WARN, "%s", why.message);
  member_end_session(member, &why);
  member_fence(member);
  member->is_gone = !member->record.id[0];
  member->lost_at = members_now(self);
  self->review_at = 0;
  return false;
}

bool members_check(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints) {
  struct column_types types = self->result->types;
  for (size_t i = 0; i < count; i++) {
    const struct span *span = &spans[i];
    if (!span_is_of_member(span))
      continue;
    struct member *member = member_of_span(self, span);
    struct checkpoint checkpoint;
    MARK_IF(!member, "receiver: a segment comes after its sender has joined again");
    if (!member || !checkpoints || !checkpoint_decode(&checkpoint, checkpoints) ||
        !check_terms(member, &checkpoint, &types))
      return false;
    checkpoints = checkpoints->next;
  }
  return true;
}

static void make_safe(struct member *member) {
  if (member->safe == member->record.counted)
    return;
  member->safe = member->record.counted;
  if (member->number)
    session_send(&member->session, &(struct message){.type = MESSAGE_SAFE, .safe = member->safe});
}

static void add_counts(struct member *member, const struct sender_counts *counts) {
  struct sender_counts *sum = &member->members->counts, *before = &member->record.counts;
  sum->digest += counts->digest - before->digest;
  sum->tuples_in += counts->tuples_in - before->tuples_in;
  sum->tuples_sent += counts->tuples_sent - before->tuples_sent;
  sum->late += counts->late - before->late;
  sum->bad += counts->bad - before->bad;
  *before = *counts;
}

static void count_segments(struct member *member, uint32_t end, const struct checkpoint *given) {
  struct members *self = member->members;
  struct member_record *record = &member->record;
  MARK_IF(!member->session.link, "receiver: a segment counts, though its sender is lost");
  bool has_gap = given->counts.gaps != record->counts.gaps;
  if (has_gap || given->counts.digest != record->counts.digest || given->is_last ||
      given->counts.tuples_in != member->record.counts.tuples_in)
    members_save_by(self, given->is_last ? 0 : members_now(self) + LONGEST_UNSAVED);
  if (member->may_resume && given->position.size)
    record->gap = member->gap_if_resumed;
  member->may_resume = false;
  if (has_gap)
    member_note_gap(member);
  query_learn_types(self->result->query, &self->result->types, &given->types,
                    &(struct type_conflict){0});
  if (!member_keep_position(member, given->position))
    fail_no_memory(&self->party->failure);
  add_counts(member, &given->counts);
  record->counted = end;
  record->claim = given->claim;
  record->claimed_at = party_clock(self->party);
  self->checkpoints++;
  if (given->is_last) {
    record->stage = MEMBER_FINISHED;
    record->is_stopping = given->is_stopping;
    record->left_at = party_clock(self->party);
  }
  if (given->is_last && self->on_finished)
    self->on_finished(self, member, given->declared);
  if (!self->welcome.saves)
    make_safe(member);
}

void members_count(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints) {
  for (size_t i = 0; i < count; i++) {
    const struct span *span = &spans[i];
    if (!span_is_of_member(span))
      continue;
    struct member *member = member_of_span(self, span);
    struct checkpoint checkpoint;
    if (member && checkpoint_decode(&checkpoint, checkpoints))
      count_segments(member, span->end, &checkpoint);
    checkpoints = checkpoints->next;
  }
}

void members_begin_saving(struct members *self) {
  self->save_by = NEVER;
  for (struct member *each = self->all; each; each = each->by_id.next)
    each->incarnation_is = MAX(each->incarnation_is, BEING_SAVED);
}

void members_on_saved(struct members *self) {
  for (struct member *each = self->all; each; each = each->by_id.next) {
    if (each->incarnation_is == UNSAVED)
      continue;
    each->incarnation_is = SAVED;
    make_safe(each);
    if (each->session.link && !each->number)
      member_welcome(each);
  }
}
