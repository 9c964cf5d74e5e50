#include "core/task/members/members.h"

#include "core/base/text.h"

#include <stdio.h>

/* One that returns later is a stranger. Hosts that come and go would otherwise fill the state. */
#define MS_TO_KEEP_ABSENT (35 * 24 * INT64_C(3600000))

static uint64_t time_to_forget(const struct members *self) {
  const struct party_config *config = &self->party->config;
  return config->has_join_timeout ? config->join_timeout : 10 * config->timeout;
}

void members_save_by(struct members *self, uint64_t time) {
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

bool member_keep_position(struct member *member, struct borrowed position) {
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
                      .lost_at = members_now(self),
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
  else if (member_keep_position(member, record->position))
    return member;
  else
    members_remove(self, member);
  return NULL;
}

void member_fence(struct member *member) {
  if (member->number)
    HASH_DELETE(by_number, member->members->numbered, member);
  member->number = 0;
}

void member_end_session(struct member *member, const struct failure *why) {
  member->members->present -= member->session.link != NULL;
  session_end(&member->session, why);
}

void members_remove(struct members *self, struct member *member) {
  member_end_session(member, &(struct failure){0});
  member_fence(member);
  /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow the links of the table. */
  HASH_DELETE(by_id, self->all, member);
  free((void *)member->record.position.bytes);
  free(member->loss);
  free(member);
}

void members_close(struct members *self, const struct failure *why) {
  for (struct member *each = self->all; each; each = each->by_id.next)
    member_end_session(each, why);
  self->review_at = NEVER;
}

void members_free(struct members *self) {
  while (self->all)
    members_remove(self, self->all);
}

/* From what it had surely passed to as far as it may have come by then. */
static struct gap gap_until(const struct member *member, int64_t clock) {
  const struct member_record *record = &member->record;
  int64_t passed = record->claim.passed_for_sure;
  int64_t reached = passed + MAX(clock - record->claimed_at, 0) + member->lateness;
  return (struct gap){passed, MIN(MAX(clock, reached + members_window(member->members)), DUSK),
                      record->claim.pace != ASK_PACE_CAUGHT_UP || passed == DAWN, clock};
}

static bool is_recent(const struct member *member, struct gap gap, int64_t clock) {
  const struct members *self = member->members;
  int64_t span =
      members_window(self) + member->lateness + (int64_t)(time_to_forget(self) / MILLISECOND);
  return gap.from < gap.until && (self->welcome.senders || clock <= gap.noted_at + span);
}

void member_note_gap(struct member *member) {
  int64_t clock = party_clock(member->members->party);
  struct gap gap = gap_until(member, clock), old = member->record.gap;
  member->record.gap = !is_recent(member, old, clock)
                           ? gap
                           : (struct gap){MIN(gap.from, old.from), MAX(gap.until, old.until),
                                          gap.is_unbounded || old.is_unbounded, clock};
}

static bool has_left_input(const struct member_record *record) {
  return record->stage == MEMBER_GIVEN_UP ||
         (record->stage == MEMBER_FINISHED && record->is_stopping &&
          record->claim.pace != ASK_PACE_CAUGHT_UP);
}

bool member_has_gap(const struct member *member, int64_t start, int64_t end, bool is_live,
                    int64_t known_since) {
  const struct member_record *record = &member->record;
  struct gap gaps[] = {record->gap, has_left_input(record) ? gap_until(member, record->left_at)
                                                           : (struct gap){0}};
  for (const struct gap *gap = gaps; gap < gaps + COUNT_OF(gaps); gap++)
    if (gap->from < end && (start < gap->until || (gap->is_unbounded && !is_live)) &&
        is_recent(member, *gap, known_since))
      return true;
  return false;
}

static void on_end(struct member *member, const struct message_end *end) {
  struct members *self = member->members;
  struct member_record *record = &member->record;
  self->present--;
  self->review_at = 0;
  record->left_at = party_clock(self->party);
  if (record->stage != MEMBER_SENDING) {
    if (!end->status && !record->id[0] && !self->welcome.senders && !has_left_input(record) &&
        !is_recent(member, record->gap, record->left_at))
      members_remove(self, member);
    return;
  }
  member->lost_at = members_now(self);
  bool will_rejoin = !end->lost && end->status == ASK_ERROR_SWITCH;
  bool is_silent = end->status == ASK_ERROR_TIMEOUT;
  struct failure why = {0};
  fail(&why, status_from_peer(end), end->lost || will_rejoin ? "lost %s: %s" : "%s failed: %s",
       member_name(member).text, end->text);
  if (member->loss || (member->loss = malloc(sizeof why)))
    *member->loss = why;
  if (!members_window(self) && !end->lost && !will_rejoin && !is_silent)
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

void member_welcome(struct member *member) {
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
                              record->position.size ? 0 : member->record.counts.tuples_in};
  session_send(&member->session, &message);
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
  if (members_now(self) < due)
    return due;
  MARK("receiver: gives up on a lost sender");
  struct failure why = {0};
  member_explain_loss(member, members_window(self) ? &why : &self->party->failure);
  member->is_overdue = true;
  if (self->welcome.senders)
    return NEVER;
  member->record.left_at = party_clock(self->party);
  if (!member->is_gone)
    node_log(self->party->node, ASK_LOG_WARN, "%s; later windows count as complete without it",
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
  if (!actor_due(&self->party->actor, self->review_at, members_now(self)) || !self->all)
    return;
  int64_t clock = party_clock(self->party);
  uint64_t next = members_window(self) ? members_now(self) + time_to_forget(self) : NEVER;
  struct member *each, *following;
  HASH_ITER (by_id, self->all, each, following) {
    if (member_is_lost(each) && !each->is_overdue) {
      uint64_t again = review_lost(each);
      next = MIN(next, again);
    } else if (!each->session.link && !self->welcome.senders &&
               clock - each->record.left_at > MS_TO_KEEP_ABSENT + members_window(self)) {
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
