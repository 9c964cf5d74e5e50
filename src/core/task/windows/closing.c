#include "core/task/windows/closing.h"

/* Senders that start together do not join at the same instant. */
#define WAIT_FOR_OTHERS SECOND

struct moment {
  uint64_t now;
  int64_t clock, start, end;
};

static struct moment moment_of(const struct members *members, int64_t number) {
  const struct party *party = members->party;
  int64_t length = party->config.task.window;
  return (struct moment){party->node->now, party_clock(party), number * length,
                         (number + 1) * length};
}

struct open_window window_opened(const struct members *members, int64_t number) {
  struct moment at = moment_of(members, number);
  int64_t lateness = members->party->config.task.lateness;
  bool is_live = at.clock < at.end + lateness + (int64_t)(patience_for(lateness) / MILLISECOND) &&
                 at.start < at.clock + MOST_CLOCK_SKEW;
  return (struct open_window){number, at.now, at.clock, is_live, .passed_at = NEVER};
}

/* One that is caught up, and still far from the window, has a wild clock or replays old logs. */
static bool may_have_more(const struct member *member, struct moment at) {
  const struct member_record *record = &member->record;
  if (record->stage != MEMBER_SENDING)
    return false;
  if (member_is_lost(member))
    return record->claim.passed_for_sure < at.end;
  int64_t reached = record->claim.passed + member->lateness + MAX(at.clock - record->claimed_at, 0);
  return record->claim.passed < at.end &&
         (record->claim.pace != ASK_PACE_CAUGHT_UP || at.start <= reached + MOST_CLOCK_SKEW ||
          record->claim.passed == DAWN);
}

/* A backlog holds up the past, but never the present. */
static bool is_worth_waiting_for(const struct member *member, const struct open_window *window,
                                 struct moment at) {
  const struct member_record *record = &member->record;
  uint64_t patience = patience_for(member->lateness);
  int64_t patience_ms = (int64_t)(patience / MILLISECOND);
  if (member_is_lost(member) && at.now >= member->lost_at + patience)
    return false;
  /* One that has just joined gets time for its first word, unless it came too late already. */
  int64_t overdue = at.clock - (at.end + member->lateness + patience_ms);
  uint64_t since_join = at.now - member->joined_at;
  if (window->is_live)
    return overdue < 0 || (since_join < patience && overdue < (int64_t)(since_join / MILLISECOND));
  if (member_is_lost(member) || record->claim.pace != ASK_PACE_CAUGHT_UP || since_join < patience)
    return true;
  bool is_stalled =
      at.clock >= record->claimed_at + (int64_t)record->claim.next_within + patience_ms;
  uint64_t allowance = (uint64_t)member->lateness * MILLISECOND + SECOND + patience;
  return !is_stalled && (window->passed_at == NEVER || at.now < window->passed_at + allowance);
}

/* Or a fast clock would close the present as soon as its sender is alone. */
static bool may_be_restarting(const struct member *member, struct moment at) {
  const struct member_record *record = &member->record;
  return record->stage == MEMBER_FINISHED && record->is_stopping &&
         at.clock < record->left_at + MOST_CLOCK_SKEW;
}

static bool has_just_passed(const struct member *member, struct moment at) {
  int64_t beyond = member->record.claim.passed_for_sure - at.end;
  return member->record.stage == MEMBER_SENDING && beyond >= 0 && beyond <= MOST_CLOCK_SKEW;
}

struct judgement window_judge(struct open_window *window, const struct members *members,
                              bool is_forced, bool expects_others) {
  struct moment at = moment_of(members, window->number);
  const struct member *lacking = NULL;
  bool waits = false, goes_on = expects_others;
  for (const struct member *each = members->all; each; each = each->by_id.next) {
    bool has_more = may_have_more(each, at);
    waits |= has_more && is_worth_waiting_for(each, window, at);
    waits |= window->is_live && at.clock < at.end && may_be_restarting(each, at);
    goes_on |= each->record.is_stopping;
    if (has_just_passed(each, at))
      window->passed_at = MIN(window->passed_at, at.now);
    if (!lacking &&
        (has_more || member_has_gap(each, at.start, at.end, window->is_live, window->opened_on)))
      lacking = each;
  }
  int64_t lateness = members->party->config.task.lateness;
  if (window->is_live)
    waits |= (window->passed_at == NEVER || lacking) && at.clock < at.end + lateness;
  bool is_due = window->is_live && at.clock >= at.end;
  uint64_t since = is_due ? MIN(window->opened_at, members->busy_since) : window->opened_at;
  waits |= expects_others && at.now < since + WAIT_FOR_OTHERS;
  bool is_cut_short = waits && goes_on && window->is_live && at.clock < at.end;
  return (struct judgement){is_forced || !waits, is_cut_short, lacking};
}
