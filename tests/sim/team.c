#include "sim/team.h"

#include "sim/memory.h"

#include <stdio.h>

static uint32_t number_of(const struct player *self) {
  return (uint32_t)(self - self->team->players);
}

static void close_rank(struct group_rank *rank) {
  struct shared_memory *memory = rank ? rank->config.memory : NULL;
  rank_close(rank);
  memory_close(memory);
}

static void end(struct player *self, enum fate fate) {
  self->fate = fate;
  self->ended_at = self->host->world->now;
  if (fate == FATE_FAILED)
    self->failure = self->rank->failure;
  if (fate != FATE_KILLED)
    world_say(self->host, "rank %u of \"%s\" ends: %s", number_of(self), self->team->name,
              fate == FATE_FAILED ? self->failure.message : "done");
  DL_DELETE(self->host->programs, &self->program);
  close_rank(self->rank);
  close_rank(self->former_rank);
  for (size_t i = 0; i < MOST_EXERCISES; i++)
    attempt_free(self->attempts[i]);
  struct team *team = self->team;
  if (fate != FATE_SUCCEEDED && team->on_failure) {
    team->on_failure(team);
    team->on_failure = NULL;
  }
}

static void kill_player(struct program *program) {
  end(CONTAINER_OF(program, struct player, program), FATE_KILLED);
}

static void on_change(void *user) {
  host_wake_at(((struct player *)user)->host, 0);
}

static void next_batch(struct player *self) {
  const struct team *team = self->team;
  self->first = self->end++;
  while (self->end < team->exercise_count && team->boundaries[self->end] == GOES_ON)
    self->end++;
}

static void join(struct player *self) {
  struct team *team = self->team;
  struct rank_config config = {.terms = {.rank = number_of(self),
                                         .ranks = team->ranks,
                                         .timeout = SIM_TIMEOUT,
                                         .join_timeout = SIM_TIMEOUT,
                                         .process = team->number * ASK_MAX_RANKS + number_of(self),
                                         .is_unique = !team->settles,
                                         .is_at_rank_0 = team->is_at_rank_0,
                                         .compares_shapes = true},
                               .coordinator = host_endpoint(self->meets_at),
                               .staggers = self->staggers,
                               .on_change = on_change,
                               .user = self};
  snprintf(config.terms.group, sizeof config.terms.group, "%s", team->name);
  snprintf(config.terms.run, sizeof config.terms.run, "%s", team->run ? team->run : "");
  close_rank(self->former_rank);
  self->former_rank = self->rank;
  config.kernels = self->host->device_config.kernels;
  config.memory = self->shares_memory ? memory_open(self->host) : NULL;
  self->rank = rank_open(&self->host->node, &config);
  self->is_leaving = false;
  team->progress_at = self->host->world->now;
  next_batch(self);
}

/* Any call that no earlier one of its tag is ahead of, or the batch's end. */
static size_t pick_call(const struct player *self) {
  const struct exercise *exercises = self->team->exercises;
  size_t size = self->end - self->first, skip = random_below(&self->host->world->random, size);
  for (size_t i = 0; i < size; i++) {
    const char *tag = exercises[self->first + (skip + i) % size].options.tag;
    for (size_t at = self->first; at < self->end; at++)
      if (!self->has_started[at] && exercises[at].options.tag == tag)
        return at;
  }
  return self->end;
}

static void make_odd(struct message_post *post, enum oddity oddity) {
  struct signature *signature = &post->signature;
  if (oddity == ODD_LENGTH && signature->count > post->pairs &&
      signature->collective != ASK_SPARSE_ALLREDUCE) {
    signature->count--;
  } else if (oddity == ODD_COLLECTIVE && signature->collective != ASK_BARRIER) {
    struct message_post barrier = {.signature.collective = ASK_BARRIER};
    memcpy(barrier.signature.tag, signature->tag, sizeof signature->tag);
    *post = barrier;
  } else if (oddity) {
    snprintf(signature->shape, sizeof signature->shape, "odd");
  }
}

/* Returns whether the whole batch has started. */
static bool start_calls(struct player *self) {
  struct world *world = self->host->world;
  for (size_t at; (at = pick_call(self)) < self->end;) {
    if (world->now < self->next_call_at)
      return false;
    self->has_started[at] = true;
    self->team->starters[at]++;
    self->attempts[at] = attempt_new(&self->team->exercises[at], number_of(self));
    if (&self->team->exercises[at] == self->team->odd_exercise)
      make_odd(&self->attempts[at]->call.post, self->oddity);
    rank_start_call(self->rank, &self->attempts[at]->call);
    self->next_call_at = world->now + draw_time(&world->random, self->longest_pause);
    host_wake_at(self->host, self->next_call_at);
  }
  return true;
}

/* Returns whether no call is under way. */
static bool collect_calls(struct player *self) {
  struct team *team = self->team;
  struct failure *broken = &team->wrong;
  bool is_idle = true;
  for (size_t at = self->first; at < self->end; at++) {
    struct attempt *attempt = self->attempts[at];
    is_idle &= !attempt || attempt->call.is_handed_back;
    if (!attempt || !attempt->call.is_handed_back)
      continue;
    world_say(self->host, "rank %u of \"%s\" has the result of call %zu", attempt->rank, team->name,
              at);
    if (team->starters[at] < team->ranks || attempt->exercise == team->odd_exercise ||
        !attempt_is_right(attempt))
      BROKEN("call %zu of \"%s\" is WRONG on rank %u", at, team->name, attempt->rank);
    team->exact_calls++;
    team->progress_at = self->host->world->now;
    attempt_free(attempt);
    self->attempts[at] = NULL;
  }
  return is_idle;
}

static void work(struct player *self) {
  const struct team *team = self->team;
  while (start_calls(self) && collect_calls(self) && !self->rank->failure.status) {
    if (self->end < team->exercise_count && team->boundaries[self->end] == AWAITS_ITS_CALLS) {
      next_batch(self);
      continue;
    }
    if (self->end < team->exercise_count && team->boundaries[self->end] == JOINS_BEFORE_LEAVING) {
      join(self);
      continue;
    }
    self->is_leaving = true;
    rank_leave(self->rank);
    return;
  }
}

static void step_player(struct program *program) {
  struct player *self = CONTAINER_OF(program, struct player, program);
  uint64_t now = self->host->world->now;
  if (now < self->starts_at)
    return;
  if (!self->rank)
    join(self);
  struct group_rank *rank = self->rank;
  if (self->cancels_at && now >= self->cancels_at)
    rank_fail(rank, &(struct failure){ASK_ERROR_CANCELLED, CANCEL_REASON});
  collect_calls(self);
  if (!self->is_leaving && !rank->failure.status)
    work(self);
  rank = self->rank;
  if (rank->stage == RANK_WORKING) {
    close_rank(self->former_rank);
    self->former_rank = NULL;
  }
  if (rank->stage != RANK_GONE)
    return;
  if (rank->failure.status)
    end(self, FATE_FAILED);
  else if (self->is_leaving && self->end < self->team->exercise_count)
    join(self);
  else if (self->is_leaving)
    end(self, FATE_SUCCEEDED);
}

void team_start(struct team *team) {
  for (struct player *each = team->players; each < team->players + team->ranks; each++) {
    each->team = team;
    if (each->is_absent)
      continue;
    each->program = (struct program){.step = step_player, .kill = kill_player};
    DL_APPEND(each->host->programs, &each->program);
    host_wake_at(each->host, each->starts_at);
    host_wake_at(each->host, each->cancels_at);
    host_wake_at(each->host, each->next_call_at);
  }
}

/* A rank that would go on to another group is never spared: nothing tells it from its successor. */
void team_stop(struct team *team, bool spares_some) {
  team->has_orphans = false;
  for (struct player *each = team->players; each < team->players + team->ranks; each++) {
    team->stopped_at = team->stopped_at ? team->stopped_at : each->host->world->now;
    if (each->fate != FATE_PENDING)
      continue;
    if (spares_some && each->end == team->exercise_count && each->rank->stage == RANK_WORKING) {
      team->has_orphans = true;
      continue;
    }
    each->host->node.now = each->host->world->now;
    end(each, FATE_KILLED);
    host_wake_at(each->host, 0);
  }
}

void team_free(struct team *team) {
  for (size_t i = 0; i < team->exercise_count; i++)
    exercise_free(&team->exercises[i]);
  free(team->players);
}

bool team_succeeds(struct team *team, struct world *world) {
  struct failure *broken = &team->wrong;
  team_start(team);
  judge_world(world, &(struct tally){0}, broken);
  for (uint32_t rank = 0; rank < team->ranks; rank++)
    if (team->players[rank].fate != FATE_SUCCEEDED)
      BROKEN("rank %u fails: %s", rank, team->players[rank].failure.message);
  if (broken->status)
    puts(broken->message);
  return !broken->status;
}
