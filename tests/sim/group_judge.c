/* The promise of groups, as checks on their run. */
#include "sim/meeting.h"

#include <stdlib.h>

static bool relies_on(const struct player *player, const struct host *host) {
  return host == player->host || host == player->meets_at || host == host->world->hosts;
}

/* The first "rank N" or "ranks N, M" of a message is whom it blames. */
static bool blames_rank_of(const struct team *team, const char *message, const struct host *host) {
  char *at = strstr(message, "rank");
  if (!at)
    return false;
  for (at += strlen("rank"), at += *at == 's'; *at == ' ' && at[1] >= '0' && at[1] <= '9';
       at += *at == ',') {
    size_t rank = strtoul(at, &at, 10);
    const struct player *blamed = &team->players[MIN(rank, team->ranks - 1)];
    if (host == blamed->host || (host == blamed->meets_at && host != host->world->hosts))
      return true;
  }
  return false;
}

static bool blames(const struct player *player, const struct mishap *mishap) {
  const struct failure *failure = &player->failure;
  const struct host *host = mishap->host;
  if (failure->status == ASK_ERROR_CORRUPT)
    return false;
  if (mishap->kind == MISHAP_LOST_REGISTERS)
    return failure->status == ASK_ERROR_SWITCH;
  /* A host that was away cannot tell that from the others' being away, and a switch passes its
   * view on. But a notice of silence must say who gave it. */
  bool was_away =
      mishap->kind < MISHAP_KILL && (host == player->meets_at || host == host->world->hosts);
  if (was_away && strstr(failure->message, " 30 s") &&
      strncmp(failure->message, "heard", strlen("heard")) != 0)
    return true;
  return player->host == host || strstr(failure->message, address_show(&host->address).text) ||
         blames_rank_of(player->team, failure->message, host);
}

static bool finds_no_group(const char *message) {
  return strstr(message, "never joined") || strstr(message, "no group of that name") ||
         strstr(message, "the group there has");
}

/* Rivals of one size that come at once must all hear of it. Others may miss the collision. */
static bool blames_rival(const struct meeting *self, const struct player *player) {
  const char *message = player->failure.message;
  if (strstr(message, "ASK_RUN") &&
      (strstr(message, "came twice") || strstr(message, "disagree on their number")))
    return true;
  bool may_miss = self->launch == RIVALS_FAR_APART || self->teams[1].ranks != self->teams[0].ranks;
  return may_miss && player->failure.status == ASK_ERROR_TIMEOUT && finds_no_group(message);
}

static bool blames_switch(const struct failure *failure) {
  return failure->status == ASK_ERROR_CORRUPT && strstr(failure->message, "is faulty");
}

/* The hosts mend a wrong cell, unless it held a copy, a count of pairs or a block's exponent. */
static bool is_for_call(const struct meeting *self, const struct team *team,
                        const struct failure *failure) {
  bool is_mendable = true;
  for (size_t i = 0; i < team->exercise_count; i++) {
    const ask_call_options *options = &team->exercises[i].options;
    if (exercise_accounts_for(&team->exercises[i], failure))
      return true;
    is_mendable &= !options->fixed_point && (options->collective <= ASK_REDUCE_TO_ROOT ||
                                             options->collective == ASK_BARRIER);
  }
  if (!self->has_unequal_results && (!self->has_wrong_cells || is_mendable))
    return false;
  /* A rank whose own results were right may have gone on to the job's next group. */
  for (const struct player *each = team->players; each < team->players + team->ranks; each++)
    if (blames_switch(&each->failure) && finds_no_group(failure->message))
      return true;
  return blames_switch(failure);
}

/* A rank that has all its results may also find that the others have heard of the group's end. */
static bool cannot_do_without_switch(const struct team *team, const struct player *player) {
  bool all_are_done = true;
  for (const struct player *each = team->players; each < team->players + team->ranks; each++) {
    if (strstr(each->failure.message, "only the tree") ||
        strstr(each->failure.message, "loaded the kernel"))
      return player->failure.status == ASK_ERROR_SWITCH;
    for (size_t i = 0; i < team->exercise_count; i++)
      if (exercise_accounts_for(&team->exercises[i], &each->failure))
        return true;
    all_are_done &= each->is_leaving;
  }
  return all_are_done;
}

static bool is_right_error(const struct meeting *self, const struct player *player) {
  const struct team *team = player->team;
  const char *message = player->failure.message;
  if (is_for_call(self, team, &player->failure))
    return true;
  if (team->odd_exercise)
    return player->failure.status == ASK_ERROR_REFUSED && strstr(message, "the ranks disagree");
  if (self->launch == SWITCH_LOST)
    return cannot_do_without_switch(team, player);
  if (team->must_succeed)
    return false;
  if (self->launch == RIVALS_AT_ONCE || self->launch == RIVALS_FAR_APART)
    return blames_rival(self, player);
  if (team->may_fail || (team->stopped_at && player->ended_at >= team->stopped_at))
    return player->failure.status != ASK_ERROR_CORRUPT;
  bool is_hit = false;
  for (const struct player *each = team->players; each < team->players + team->ranks; each++) {
    if (each->cancels_at && strstr(message, CANCEL_REASON))
      return true;
    is_hit |= each->cancels_at != 0;
    for (const struct mishap *mishap = self->mishaps; mishap < self->mishaps + self->mishap_count;
         mishap++) {
      if (!mishap->is_fatal || !relies_on(each, mishap->host))
        continue;
      if (blames(player, mishap))
        return true;
      is_hit = true;
    }
  }
  /* All that anyone can know of a group that failed before they came is that it is not there. */
  return is_hit && player->failure.status == ASK_ERROR_TIMEOUT && finds_no_group(message);
}

/* A switch that starts again while a rank is joining begins the wait anew. */
static uint64_t due_for(const struct meeting *self, const struct player *player) {
  uint64_t since = MAX(self->calm_at, player->team->progress_at);
  uint64_t restart = player->meets_at->booted_at;
  return MAX(since, restart < player->ended_at ? restart : 0) + 2 * SIM_TIMEOUT + SECOND;
}

static void judge_team(const struct meeting *self, const struct team *team, struct tally *tally,
                       struct failure *broken) {
  if (team->wrong.status)
    fail_like(broken, &team->wrong);
  tally->exact_calls += team->exact_calls;
  for (uint32_t rank = 0; rank < team->ranks; rank++) {
    const struct player *player = &team->players[rank];
    if (player->is_absent)
      continue;
    tally->ranks_failed_loudly += player->fate == FATE_FAILED;
    if (player->fate == FATE_PENDING || player->ended_at > due_for(self, player))
      BROKEN("rank %u of \"%s\" hangs", rank, team->name);
    else if (player->fate == FATE_FAILED && !is_right_error(self, player))
      BROKEN("rank %u of \"%s\" fails without cause: %s", rank, team->name,
             player->failure.message);
  }
}

struct failure meeting_judge(struct meeting *self, struct tally *tally) {
  struct failure verdict = {0}, of_world = {0};
  judge_world(&self->world, tally, &of_world);
  for (size_t i = 0; i < self->team_count; i++)
    judge_team(self, &self->teams[i], tally, &verdict);
  return verdict.status ? verdict : of_world;
}
