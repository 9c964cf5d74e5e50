/* The ways in which people, launchers and supervisors start jobs and their switches. */
#include "sim/meeting.h"

/* With the dial's pauses and the network's delay, that is within a group's settling time. */
#define AT_ONCE (150 * MILLISECOND)

#define EACH_PLAYER(team)                                                                          \
  for (struct player *each = (team)->players; each < (team)->players + (team)->ranks; each++)

static const char *draw_run(struct random *random) {
  return random_percent(random, 50) ? "7" : "";
}

static struct team *draw_job(struct meeting *self, bool may_cancel) {
  struct team *team = meeting_draw_team(self, "red");
  team->run = draw_run(&self->world.random);
  team->settles = true;
  EACH_PLAYER(team) {
    each->cancels_at = may_cancel ? each->cancels_at : 0;
  }
  return team;
}

static void start_teams(struct meeting *self) {
  for (size_t i = 0; i < self->team_count; i++)
    team_start(&self->teams[i]);
}

static bool has_ranks_in_switches(const struct meeting *self) {
  return self->venue == AT_RANK_0 || self->venue == MIXED;
}

static void boot(void *host) {
  world_say(host, "starts");
  host_boot(host);
}

/* Returns when the switch is there. */
static uint64_t draw_late_switch(struct meeting *self) {
  struct world *world = &self->world;
  if (has_ranks_in_switches(self) || random_percent(&world->random, 50))
    return 0;
  MARK("launch: ranks start before their switch");
  uint64_t at = draw_time(&world->random, 3 * SECOND);
  host_crash(world->hosts, true);
  world_at(world, at, boot, world->hosts);
  return at;
}

static void separate_names(struct meeting *self) {
  for (size_t i = 0, count = 1 + random_percent(&self->world.random, 25); i < count; i++)
    team_start(meeting_draw_team(self, i ? "blue" : "red"));
  meeting_draw_mishaps(self, random_percent(&self->world.random, 40));
}

static void separate_runs(struct meeting *self) {
  const struct team *first = draw_job(self, true);
  meeting_draw_twin(self, first, first->ranks)->run = "8";
  start_teams(self);
  meeting_draw_mishaps(self, random_percent(&self->world.random, 40));
}

/* A whole job, or one rank too many: a second of some number, or one beyond the last. */
static void draw_rival(struct meeting *self, const struct team *first) {
  struct random *random = &self->world.random;
  bool is_beyond = random_percent(random, 10), is_alone = is_beyond || random_percent(random, 25);
  MARK_IF(is_beyond, "launch: a surplus rank");
  MARK_IF(is_alone && !is_beyond, "launch: a duplicate rank");
  struct team *rival = meeting_draw_twin(self, first, first->ranks + is_beyond);
  size_t present = is_beyond ? first->ranks : random_below(random, first->ranks);
  for (uint32_t rank = 0; rank < rival->ranks; rank++)
    rival->players[rank].is_absent = is_alone && rank != present;
}

static void start_alone(void *subject) {
  struct meeting *self = subject;
  struct team *team = meeting_draw_twin(self, self->teams, self->teams->ranks);
  team->must_succeed = true;
  MARK("launch: one job starts again as soon as it hears of a collision");
  team_start(team);
}

static void on_collision(struct team *team) {
  struct world *world = team->players->host->world;
  world_at(world, world->now, start_alone, CONTAINER_OF(world, struct meeting, world));
}

/* Only the switch may be held up, or a rank could come too late to be noticed. */
static void rivals_at_once(struct meeting *self) {
  struct world *world = &self->world;
  struct team *first = draw_job(self, false);
  draw_rival(self, first);
  if (self->teams[1].ranks == first->ranks)
    first->on_failure = on_collision;
  if (random_percent(&world->random, 40))
    meeting_draw_twin(self, first, first->ranks);
  world->weather.loss = 0;
  for (struct team *team = self->teams; team < self->teams + self->team_count; team++) {
    EACH_PLAYER(team) {
      each->starts_at = draw_time(&world->random, AT_ONCE);
    }
  }
  if (!draw_late_switch(self) && !has_ranks_in_switches(self) && random_percent(&world->random, 50))
    world->hosts[0].frozen_until = draw_time(&world->random, 3 * SECOND);
  self->calm_at += 3 * SECOND;
  start_teams(self);
}

static void hold_calls(struct team *team, uint64_t until) {
  EACH_PLAYER(team) {
    each->next_call_at = until;
  }
}

static void rivals_far_apart(struct meeting *self) {
  draw_rival(self, draw_job(self, false));
  meeting_draw_mishaps(self, false);
  self->calm_at += 12 * SECOND;
  for (struct team *team = self->teams; team < self->teams + self->team_count; team++) {
    hold_calls(team, self->calm_at);
    EACH_PLAYER(team) {
      each->starts_at = draw_time(&self->world.random, 10 * SECOND);
    }
  }
  start_teams(self);
}

/* The first job idles for several timeouts, while the second comes and goes. */
static void rival_after_join_timeout(struct meeting *self) {
  struct team *first = draw_job(self, false);
  struct team *second = meeting_draw_twin(self, first, first->ranks);
  meeting_draw_mishaps(self, false);
  EACH_PLAYER(second) {
    each->starts_at += self->calm_at + SIM_TIMEOUT;
  }
  hold_calls(first, self->calm_at += 4 * SIM_TIMEOUT);
  start_teams(self);
}

/* When the last trace of a mishap has timed out. */
static uint64_t clear_at(const struct meeting *self) {
  bool was_fatal = false;
  for (size_t i = 0; i < self->mishap_count; i++)
    was_fatal |= self->mishaps[i].is_fatal;
  return self->calm_at + (was_fatal ? 5 * SIM_TIMEOUT : 0);
}

static void on_failure(struct team *team);

static void restart_job(void *subject) {
  struct meeting *self = subject;
  struct world *world = &self->world;
  for (struct host *host = world->hosts; host < world->hosts + world->host_count; host++)
    if (!host->running)
      boot(host);
  if (self->venue == AT_RANK_0)
    controller_serve(&world->hosts[0].roles.controller, NULL, 0);
  const struct team *before = &self->teams[self->team_count - 1];
  struct team *team = meeting_draw_twin(self, before, before->ranks);
  /* Sooner, it may meet what is left of the last attempt, and then needs another. */
  team->may_fail = world->now < clear_at(self) || before->has_orphans ||
                   world->now < before->stopped_at + 4 * world->latency;
  MARK_IF(team->may_fail, "launch: a restart amid what is left of the last attempt");
  MARK_IF(!team->may_fail, "launch: a restart that must succeed");
  team->must_succeed = !team->may_fail;
  team->on_failure = team->may_fail ? on_failure : NULL;
  EACH_PLAYER(team) {
    each->starts_at += world->now;
  }
  team_start(team);
}

static void stop_job(void *subject) {
  struct meeting *self = subject;
  struct world *world = &self->world;
  bool waits_long = self->team_count == MOST_TEAMS - 1 || random_percent(&world->random, 30);
  bool spares_some = !waits_long && random_percent(&world->random, 30);
  for (size_t i = 0; i < self->team_count; i++)
    team_stop(&self->teams[i], spares_some);
  uint64_t at = world->now + draw_time(&world->random, SECOND);
  if (waits_long)
    at = MAX(world->now, clear_at(self)) + 4 * world->latency;
  world_at(world, at, restart_job, self);
}

static void on_failure(struct team *team) {
  struct world *world = team->players->host->world;
  world_at(world, world->now + draw_time(&world->random, SECOND), stop_job,
           CONTAINER_OF(world, struct meeting, world));
}

static void supervised(struct meeting *self) {
  struct random *random = &self->world.random;
  struct team *team = draw_job(self, true);
  team->on_failure = on_failure;
  struct player *victim = &team->players[random_below(random, team->ranks)];
  if (random_percent(random, 60))
    victim->cancels_at = victim->starts_at + 1 + random_below(random, self->world.weather.until);
  team_start(team);
  meeting_draw_mishaps(self, random_percent(random, 50));
}

/* It starts late, or dawdles between calls, while the others may open their next group. */
static void slow_rank(struct meeting *self) {
  struct random *random = &self->world.random;
  struct team *team = draw_job(self, false);
  for (size_t i = 0; i < team->exercise_count; i++)
    if (team->boundaries[i] == JOINS_ANEW && random_percent(random, 50))
      team->boundaries[i] = JOINS_BEFORE_LEAVING;
  struct player *slow = &team->players[random_below(random, team->ranks)];
  slow->starts_at = draw_time(random, SIM_TIMEOUT - 5 * SECOND);
  slow->longest_pause = draw_time(random, SIM_TIMEOUT / 2 / MOST_EXERCISES);
  draw_late_switch(self);
  meeting_draw_mishaps(self, false);
  self->calm_at += slow->starts_at;
  team_start(team);
}

/* As `ask switch` does on SIGTERM: it takes no new group, and exits after the last. */
static void retire(void *subject) {
  struct meeting *self = subject;
  struct world *world = &self->world;
  controller_retire(&self->retiring->roles.controller);
  if (controller_summary(&self->retiring->roles.controller).groups) {
    world_at(world, world->now + 20 * MILLISECOND, retire, self);
    return;
  }
  MARK_IF(self->teams->exact_calls && self->teams->players->fate == FATE_PENDING,
          "launch: a switch is replaced between a job's groups");
  world_say(self->retiring, "has retired");
  host_crash(self->retiring, true);
  world_at(world, world->now + draw_time(&world->random, 3 * SECOND), boot, self->retiring);
}

static void switch_replaced(struct meeting *self) {
  struct world *world = &self->world;
  team_start(draw_job(self, false));
  self->retiring = &world->hosts[random_below(&world->random, 1 + self->leaves)];
  self->calm_at += 3 * SECOND;
  if (!has_ranks_in_switches(self))
    world_at(world, random_below(&world->random, world->weather.until), retire, self);
}

static void lose_switch(void *subject) {
  struct meeting *self = subject;
  bool with_reset = random_percent(&self->world.random, 70);
  world_say(self->retiring, "is lost, %s", with_reset ? "with a reset" : "in silence");
  host_crash(self->retiring, with_reset);
  self->calm_at = MAX(self->calm_at, self->world.now + SIM_TIMEOUT);
}

static void lose_switch_once_formed(void *subject) {
  struct meeting *self = subject;
  struct world *world = &self->world;
  EACH_PLAYER(self->teams) {
    if (each->fate != FATE_PENDING)
      return;
    if (!each->rank || each->rank->stage < RANK_WORKING) {
      world_at(world, world->now + MILLISECOND, lose_switch_once_formed, self);
      return;
    }
  }
  world_at(world, world->now + draw_time(&world->random, 40 * world->latency), lose_switch, self);
}

static struct team *draw_job_in_one_group(struct meeting *self) {
  struct team *team = draw_job(self, false);
  team->settles = false;
  for (size_t i = 0; i < team->exercise_count; i++)
    team->boundaries[i] = MIN(team->boundaries[i], AWAITS_ITS_CALLS);
  return team;
}

static void switch_lost(struct meeting *self) {
  struct world *world = &self->world;
  struct team *team = draw_job_in_one_group(self);
  team->must_succeed = true;
  self->retiring = &world->hosts[random_below(&world->random, 1 + self->leaves)];
  team_start(team);
  if (!has_ranks_in_switches(self))
    lose_switch_once_formed(self);
}

static void disagreement(struct meeting *self) {
  struct random *random = &self->world.random;
  struct team *team = draw_job_in_one_group(self);
  if (team->ranks > 1)
    team->odd_exercise = &team->exercises[random_below(random, team->exercise_count)];
  team->players[random_below(random, team->ranks)].oddity = 1 + random_below(random, ODDITIES - 1);
  team_start(team);
}

void meeting_launch(struct meeting *self) {
  static void (*const launches[LAUNCHES])(struct meeting *) = {
      separate_names, separate_runs, rivals_at_once,  rivals_far_apart, rival_after_join_timeout,
      supervised,     slow_rank,     switch_replaced, switch_lost,      disagreement};
  launches[self->launch](self);
}
