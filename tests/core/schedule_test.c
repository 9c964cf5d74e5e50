#include "core/net/schedule.h"
#include "support/random.h"

#include <criterion/criterion.h>

enum { ACTORS = 300 };

struct sleeper {
  struct actor actor;
  uint64_t due_at;
  bool is_started, must_run;
};

static void run_sleeper(struct actor *actor) {
  struct sleeper *self = CONTAINER_OF(actor, struct sleeper, actor);
  cr_assert(self->is_started && self->must_run);
  self->must_run = false;
  self->due_at = NEVER;
}

static void change_at_random(struct sleeper *self, struct schedule *schedule, uint64_t now,
                             struct random *random) {
  if (!self->is_started) {
    *self = (struct sleeper){.due_at = NEVER, .is_started = true, .must_run = true};
    actor_start(&self->actor, schedule, run_sleeper);
  } else if (random_percent(random, 5)) {
    actor_stop(&self->actor);
    self->is_started = self->must_run = false;
  } else if (random_percent(random, 10)) {
    actor_wake(&self->actor);
    self->must_run = true;
  } else {
    uint64_t time = now + random_skewed(random, 100000);
    actor_wake_by(&self->actor, time);
    self->due_at = MIN(self->due_at, time);
  }
}

Test(schedule, exactly_the_actors_that_are_due_run) {
  struct sleeper sleepers[ACTORS] = {0};
  struct schedule schedule = {0};
  struct random random = {1};
  for (uint64_t now = 0; now < 100000; now += random_skewed(&random, 300)) {
    for (uint64_t changes = random_below(&random, 40); changes; changes--)
      change_at_random(&sleepers[random_below(&random, ACTORS)], &schedule, now, &random);
    for (struct sleeper *each = sleepers; each < sleepers + ACTORS; each++)
      each->must_run |= each->is_started && each->due_at <= now;
    schedule_fire_timers(&schedule, now);
    schedule_run(&schedule);
    uint64_t earliest = NEVER, overslept = 0;
    for (const struct sleeper *each = sleepers; each < sleepers + ACTORS; each++) {
      overslept += each->must_run;
      earliest = each->is_started ? MIN(earliest, each->due_at) : earliest;
    }
    cr_assert_eq(overslept, 0);
    cr_assert_eq(schedule_next_timer(&schedule), earliest);
  }
}

static struct actor *last_to_run;

static void run_in_order(struct actor *actor) {
  cr_assert(!last_to_run || actor == last_to_run + 1);
  last_to_run = actor;
}

Test(schedule, timers_for_one_time_fire_from_the_oldest_actor_on) {
  struct actor actors[ACTORS];
  struct schedule schedule = {0};
  for (size_t i = 0; i < ACTORS; i++)
    actor_start(&actors[i], &schedule, run_in_order);
  schedule_run(&schedule);
  last_to_run = NULL;
  for (size_t i = 0; i < ACTORS; i++)
    actor_wake_by(&actors[i * 7 % ACTORS], SECOND);
  schedule_fire_timers(&schedule, SECOND);
  schedule_run(&schedule);
  cr_assert_eq(last_to_run, &actors[ACTORS - 1]);
}
