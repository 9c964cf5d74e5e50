#include "core/task/members.h"

#include "core/base/text.h"

#include <stdio.h>

#define LONGEST_UNSAVED SECOND
/* One without an id that returns later than this is a stranger, whose windows are in doubt. */
#define MS_TO_KEEP_NAMELESS (7 * 24 * INT64_C(3600000))

static uint64_t now_of(const struct members *self) {
  return self->party->node->now;
}

static int64_t window_of(const struct members *self) {
  return self->party->config.task.window;
}

static uint64_t time_to_forget(const struct members *self) {
  const struct party_config *config = &self->party->config;
  return config->has_join_timeout ? config->join_timeout : 10 * config->timeout;
}

static void save_by(struct members *self, uint64_t time) {
  self->save_by = MIN(self->save_by, time);
  actor_wake(&self->party->actor);
}

struct member_name member_name(const struct member *member) {
  struct member_name name;
  const char *id = member->record.id;
  bool has_address = member->address.kind != 0;
  snprintf(name.text, sizeof name.text, "%s%s%s%s%s", *id ? "sender \"" : "a sender with no id",
           text_show(id, strlen(id)).text, *id ? "\"" : "", has_address ? " at " : "",
           has_address ? address_show(&member->address).text : "");
  return name;
}

struct member *members_find(const struct members *self, const struct message_join *join) {
  struct member *member;
  if (join->id[0])
    HASH_FIND(by_id, self->all, join->id, strlen(join->id) + 1, member);
  else
    HASH_FIND(by_id, self->all, &join->member.incarnation, sizeof(uint64_t), member);
  return member;
}

static bool keep_position(struct member *member, struct borrowed position) {
  void *bytes = position.size ? malloc(position.size) : NULL;
  if (position.size && !bytes)
    return false;
  free((void *)member->record.position.bytes);
  member->record.position =
      (struct borrowed){bytes ? memcpy(bytes, position.bytes, position.size) : NULL, position.size};
  return true;
}

static void on_message(struct session *session, const struct message *message);

struct member *members_add(struct members *self, const struct member_record *record) {
  struct member *member = malloc(sizeof *member);
  if (!member)
    return NULL;
  *member =
      (struct member){*record,
                      self,
                      .lateness = self->party->config.task.lateness,
                      .lost_at = now_of(self),
                      .session = {.timeout = self->party->config.timeout, .on_message = on_message},
                      .safe = record->counted,
                      .incarnation_is = SAVED};
  struct member_record *own = &member->record;
  own->position = (struct borrowed){0};
  if (own->id[0])
    HASH_ADD_KEYPTR(by_id, self->all, own->id, strlen(own->id) + 1, member);
  else
    HASH_ADD_KEYPTR(by_id, self->all, &own->incarnation, sizeof own->incarnation, member);
  self->review_at = 0;
  if (!member->by_id.tbl)
    free(member);
  else if (keep_position(member, record->position))
    return member;
  else
    members_remove(self, member);
  return NULL;
}

static void fence(struct member *member) {
  if (member->number)
    HASH_DELETE(by_number, member->members->numbered, member);
  member->number = 0;
}

static void end_session(struct member *member, const struct failure *why) {
  member->members->present -= member->session.link != NULL;
  session_end(&member->session, why);
}

void members_remove(struct members *self, struct member *member) {
  end_session(member, &(struct failure){0});
  fence(member);
  HASH_DELETE(by_id, self->all, member);
  free((void *)member->record.position.bytes);
  free(member->loss);
  free(member);
}

void members_close(struct members *self, const struct failure *why) {
  for (struct member *each = self->all; each; each = each->by_id.next)
    end_session(each, why);
  self->review_at = NEVER;
}

void members_free(struct members *self) {
  while (self->all)
    members_remove(self, self->all);
}

/* From what it had surely passed to as far as it may have come since. */
static void note_gap(struct member *member) {
  const struct members *self = member->members;
  struct member_record *record = &member->record;
  int64_t clock = party_clock(self->party), passed = record->claim.passed_for_sure;
  bool is_bounded = record->claim.pace == ASK_PACE_CAUGHT_UP && passed != DAWN;
  int64_t reached = passed + MAX(clock - record->claimed_at, 0) + member->lateness;
  struct gap old = record->gap.from < record->gap.until ? record->gap : (struct gap){DUSK, DAWN, 0};
  record->gap = (struct gap){MIN(passed, old.from),
                             MIN(MAX(MAX(clock, reached + window_of(self)), old.until), DUSK),
                             old.is_unbounded || !is_bounded};
  record->changed_at = clock;
}

static void on_end(struct member *member, const struct message_end *end) {
  struct members *self = member->members;
  struct member_record *record = &member->record;
  self->present--;
  self->review_at = 0;
  record->changed_at = party_clock(self->party);
  if (record->stage != MEMBER_SENDING) {
    if (!end->status && !record->id[0] && !self->welcome.senders)
      members_remove(self, member);
    return;
  }
  member->lost_at = now_of(self);
  bool will_rejoin = !end->lost && end->status == ASK_ERROR_SWITCH;
  bool is_silent = end->status == ASK_ERROR_TIMEOUT;
  struct failure why = {0};
  fail(&why, status_from_peer(end), end->lost || will_rejoin ? "lost %s: %s" : "%s failed: %s",
       member_name(member).text, end->text);
  if (member->loss || (member->loss = malloc(sizeof why)))
    *member->loss = why;
  if (!window_of(self) && !end->lost && !will_rejoin && !is_silent)
    fail_like(&self->party->failure, &why);
  else
    node_log(self->party->node, will_rejoin ? ASK_LOG_INFO : ASK_LOG_WARN, "%s", why.message);
  member->is_gone = !record->id[0] && !will_rejoin && !is_silent;
}

static void on_message(struct session *session, const struct message *message) {
  struct member *member = CONTAINER_OF(session, struct member, session);
  actor_wake(&member->members->party->actor);
  if (message->type == MESSAGE_END)
    on_end(member, &message->end);
  else if (message->type == MESSAGE_ROLL_CALL)
    member->has_answered = true;
}

static void welcome(struct member *member) {
  struct members *self = member->members;
  const struct member_record *record = &member->record;
  member->number = MEMBER_SPAN | self->last_number++;
  HASH_ADD(by_number, self->numbered, number, sizeof member->number, member);
  if (!member->by_number.tbl) {
    member->number = 0;
    fail_no_memory(&self->party->failure);
  }
  struct message message = {.type = MESSAGE_WELCOME, .welcome = self->welcome};
  message.welcome.rank = member->rank;
  message.welcome.is_repeat = member->is_repeat;
  message.welcome.member =
      (struct message_member){member->number, record->counted, member->safe, record->position,
                              record->position.size ? 0 : member->counts.tuples_in};
  session_send(&member->session, &message);
}

/* A host that has lost power says nothing, so only an answer shows that two are alive. */
static void settle_rivalry(struct member *member, uint64_t rival, bool *may_pass,
                           struct failure *why) {
  const struct members *self = member->members;
  uint64_t now = now_of(self), patience = party_patience_with_switch(self->party, false);
  if (member->number && (!member->rival || now > member->rival_since + 2 * patience)) {
    member->rival = rival;
    member->rival_since = now;
    member->has_answered = false;
    session_send(&member->session, &(struct message){.type = MESSAGE_ROLL_CALL});
  }
  bool is_asked = member->rival == rival;
  MARK_IF(is_asked && member->has_answered, "receiver: two live senders have one id");
  if (is_asked && !member->has_answered && now >= member->rival_since + patience) {
    MARK("receiver: a silent sender loses its id");
    return;
  }
  *may_pass = !is_asked || !member->has_answered;
  member->rival = *may_pass ? member->rival : 0;
  fail(why, ASK_ERROR_REFUSED, "%s is still running: give each sender an --id of its own",
       member_name(member).text);
}

static void begin_incarnation(struct member *member, const struct message_join *join) {
  struct members *self = member->members;
  struct member_record *record = &member->record;
  MARK_IF(record->position.size, "receiver: a sender resumes at its position");
  if (record->stage == MEMBER_SENDING && !record->position.size && window_of(self))
    note_gap(member);
  member->is_repeat = record->stage == MEMBER_FINISHED && !window_of(self);
  if (!member->is_repeat) {
    record->stage = MEMBER_SENDING;
    record->claim = (struct claim){record->claim.passed_for_sure, record->claim.passed_for_sure,
                                   .pace = ASK_PACE_UNORDERED};
    member->counts = (struct sender_counts){0};
  }
  record->incarnation = join->member.incarnation;
  record->counted = member->safe = 0;
  record->digest = record->gaps = 0;
  member->incarnation_is = self->saves ? UNSAVED : SAVED;
}

/* The state file is gone, or older than what this sender was told. */
static void adopt_stranger(struct member *member, const struct message_join *join) {
  struct member_record *record = &member->record;
  MARK("receiver: has no record of a sender that joins again");
  node_log(
      member->members->party->node, ASK_LOG_WARN,
      "%s has sent to an earlier receiver, of which there is no record; what that held is lost",
      member_name(member).text);
  record->counted = member->safe = join->member.safe;
  record->digest = join->member.digest_safe;
  record->claim = NO_CLAIM;
  note_gap(member);
}

static void check_admission(struct members *self, struct member *member,
                            const struct message_join *join, bool *may_pass, struct failure *why) {
  bool is_other = member && member->record.incarnation != join->member.incarnation;
  if (!member && join->member.is_rejoin && !window_of(self))
    fail(why, ASK_ERROR_PEER, NO_RECORD_OF_SENDER);
  else if (!member && HASH_CNT(by_id, self->all) >= ASK_MAX_SENDERS)
    fail(why, ASK_ERROR_REFUSED, "the receiver knows %d senders already", ASK_MAX_SENDERS);
  else if (is_other && join->member.is_rejoin)
    fail(why, ASK_ERROR_REFUSED, "%s has taken this id: give each sender an --id of its own",
         member_name(member).text);
  else if (is_other && member->session.link &&
           (member->record.stage == MEMBER_SENDING || !window_of(self)))
    settle_rivalry(member, join->member.incarnation, may_pass, why);
}

struct member *members_admit(struct members *self, struct member *member, struct link *link,
                             const struct message *message, uint32_t rank, struct failure *why) {
  static const struct failure replaced = {ASK_ERROR_TIMEOUT, "the sender has joined again"};
  const struct message_join *join = &message->join;
  bool may_pass = false, is_new = !member;
  if (!why->status)
    check_admission(self, member, join, &may_pass, why);
  struct member_record fresh = {.incarnation = join->id[0] ? 0 : join->member.incarnation,
                                .stage = MEMBER_OF_EARLIER_RUN,
                                .claim = NO_CLAIM};
  memcpy(fresh.id, join->id, sizeof fresh.id);
  if (!why->status && !member && !(member = members_add(self, &fresh)))
    fail_no_memory(why);
  if (!why->status && member) {
    end_session(member, &replaced);
    if (!session_accept(&member->session, link, message->session))
      fail_no_memory(why);
  }
  if (why->status || !member) {
    if (!may_pass)
      node_log(link->node, ASK_LOG_WARN, "task \"%s\" refused a sender at %s: %s", join->task.name,
               address_show(&link->peer).text, why->message);
    link_refuse(link, message->session, why, may_pass);
    return NULL;
  }
  self->busy_since = self->present++ ? self->busy_since : now_of(self);
  self->replays += join->member.is_rejoin;
  fence(member);
  member->rank = rank;
  member->address = link->peer;
  member->rival = 0;
  member->is_gone = member->is_overdue = false;
  member->joined_at = now_of(self);
  member->lateness = join->task.lateness ? join->task.lateness : self->welcome.lateness;
  if (is_new || member->record.incarnation != join->member.incarnation)
    begin_incarnation(member, join);
  if (join->member.is_rejoin && (is_new || seq_diff(member->record.counted, join->member.safe) < 0))
    adopt_stranger(member, join);
  if (member->record.stage == MEMBER_GIVEN_UP)
    member->record.stage = MEMBER_SENDING;
  if (member->incarnation_is == SAVED)
    welcome(member);
  else
    save_by(self, 0);
  return member;
}

static struct member *member_of_span(const struct members *self, const struct span *span) {
  struct member *member;
  HASH_FIND(by_number, self->numbered, &span->rank, sizeof span->rank, member);
  return member && span->first == member->record.counted ? member : NULL;
}

/* One sender's mistake must not end a stream that others share. */
static void refuse_types(struct member *member, const struct type_conflict *conflict) {
  struct members *self = member->members;
  struct failure why = {0};
  fail(&why, ASK_ERROR_REFUSED, "the senders' types differ: %s has %s in %s, where the task has %s",
       member_name(member).text, conflict->given, conflict->column.text, conflict->known);
  if (!window_of(self) || member->address.kind == ADDRESS_LOCAL)
    fail_like(&self->party->failure, &why);
  else
    node_log(self->party->node, ASK_LOG_WARN, "%s", why.message);
  end_session(member, &why);
  fence(member);
  member->is_gone = !member->record.id[0];
  member->lost_at = now_of(self);
  self->review_at = 0;
}

bool members_check(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints) {
  struct column_types types = self->result->types;
  for (const struct span *span = spans; span < spans + count; span++) {
    if (!span_is_of_member(span))
      continue;
    struct member *member = member_of_span(self, span);
    struct checkpoint checkpoint;
    struct type_conflict conflict;
    MARK_IF(!member, "receiver: a segment comes after its sender has joined again");
    if (!member || !checkpoints || !checkpoint_decode(&checkpoint, checkpoints))
      return false;
    if (!query_learn_types(self->result->query, &types, &checkpoint.types, &conflict)) {
      refuse_types(member, &conflict);
      return false;
    }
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
  struct sender_counts *sum = &member->members->counts, *before = &member->counts;
  sum->digest += counts->digest - member->record.digest;
  sum->tuples_in += counts->tuples_in - before->tuples_in;
  sum->tuples_sent += counts->tuples_sent - before->tuples_sent;
  sum->late += counts->late - before->late;
  sum->bad += counts->bad - before->bad;
  *before = *counts;
  member->record.digest = counts->digest;
  member->record.gaps = counts->gaps;
}

static void count_segments(struct member *member, uint32_t end, const struct checkpoint *given) {
  struct members *self = member->members;
  struct member_record *record = &member->record;
  MARK_IF(!member->session.link, "receiver: a segment counts, though its sender is lost");
  bool has_gap = given->counts.gaps != record->gaps;
  if (has_gap || given->counts.digest != record->digest || given->is_last ||
      given->counts.tuples_in != member->counts.tuples_in)
    save_by(self, given->is_last ? 0 : now_of(self) + LONGEST_UNSAVED);
  if (has_gap)
    note_gap(member);
  query_learn_types(self->result->query, &self->result->types, &given->types,
                    &(struct type_conflict){0});
  if (!keep_position(member, given->position))
    fail_no_memory(&self->party->failure);
  add_counts(member, &given->counts);
  record->counted = end;
  record->claim = given->claim;
  record->claimed_at = party_clock(self->party);
  self->checkpoints++;
  if (given->is_last) {
    record->stage = MEMBER_FINISHED;
    record->is_stopping = given->is_stopping;
    record->changed_at = party_clock(self->party);
  }
  if (given->is_last && self->on_finished)
    self->on_finished(self, member, given->declared);
  if (!self->saves)
    make_safe(member);
}

void members_count(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints) {
  for (const struct span *span = spans; span < spans + count; span++) {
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
      welcome(each);
  }
}

void member_explain_loss(const struct member *member, struct failure *failure) {
  if (member->loss)
    fail(failure, member->loss->status, "%s, and it has not come back", member->loss->message);
  else
    fail(failure, ASK_ERROR_TIMEOUT, "%s has not come back since the receiver was restarted",
         member_name(member).text);
}

/* Returns when to look at it again. */
static uint64_t review_lost(struct member *member) {
  struct members *self = member->members;
  uint64_t due = member->lost_at + (member->is_gone         ? patience_for(member->lateness)
                                    : self->welcome.senders ? self->party->config.join_timeout
                                                            : time_to_forget(self));
  if (now_of(self) < due)
    return due;
  MARK("receiver: gives up on a lost sender");
  struct failure why = {0};
  member_explain_loss(member, window_of(self) ? &why : &self->party->failure);
  member->is_overdue = true;
  if (self->welcome.senders)
    return NEVER;
  if (member->is_gone)
    note_gap(member);
  else
    node_log(self->party->node, ASK_LOG_WARN, "%s; windows now count as complete without it",
             why.message);
  member->record.stage = MEMBER_GIVEN_UP;
  return NEVER;
}

static void tell_all(struct members *self, struct message message) {
  for (struct member *each = self->all; each; each = each->by_id.next)
    if (each->number)
      session_send(&each->session, &message);
}

void members_step(struct members *self, struct hub hub, bool is_paused) {
  if (hub.id != self->welcome.hub.id)
    tell_all(self, (struct message){MESSAGE_HUB, .hub = self->welcome.hub = hub});
  if (is_paused != self->welcome.paused)
    tell_all(self, (struct message){MESSAGE_PAUSE, .paused = self->welcome.paused = is_paused});
  if (!actor_due(&self->party->actor, self->review_at, now_of(self)) || !self->all)
    return;
  int64_t clock = party_clock(self->party);
  uint64_t next = window_of(self) ? now_of(self) + time_to_forget(self) : NEVER;
  struct member *each, *following;
  HASH_ITER (by_id, self->all, each, following) {
    int64_t age = clock - each->record.changed_at;
    if (age > window_of(self) + each->lateness + (int64_t)(time_to_forget(self) / MILLISECOND))
      each->record.gap = (struct gap){0};
    if (member_is_lost(each) && !each->is_overdue) {
      uint64_t again = review_lost(each);
      next = MIN(next, again);
    } else if (!each->record.id[0] && !each->session.link && !self->welcome.senders &&
               age > MS_TO_KEEP_NAMELESS + window_of(self)) {
      members_remove(self, each);
    }
  }
  actor_wake_by(&self->party->actor, self->review_at = next);
}

void members_give_verdict(struct members *self, const struct message_verdict *verdict) {
  tell_all(self, (struct message){MESSAGE_VERDICT, .verdict = *verdict});
  members_close(self, &(struct failure){0});
}

void members_stats(const struct members *self, ask_stats *stats) {
  stats->checkpoints = self->checkpoints;
  stats->replays = self->replays;
  stats->late_records = self->counts.late;
  stats->bad_records = self->counts.bad;
  stats->senders_present = self->present;
  for (const struct member *each = self->all; each; each = each->by_id.next) {
    stats->senders_lost += member_is_lost(each);
    if (each->record.stage == MEMBER_SENDING && each->session.link)
      stats->lag_ms = MAX(stats->lag_ms, claim_lag(&each->record.claim, each->record.claimed_at,
                                                   each->lateness, party_clock(self->party)));
  }
}
