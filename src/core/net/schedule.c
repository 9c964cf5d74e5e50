#include "core/net/schedule.h"

#include "core/base/containers.h"

void actor_start(struct actor *actor, struct schedule *schedule, void (*run)(struct actor *)) {
  *actor = (struct actor){.schedule = schedule, .run = run, .wake_at = NEVER};
  DL_APPEND(schedule->actors, actor);
  actor_wake(actor);
}

static void leave_ready_list(struct actor *actor) {
  DL_DELETE2(actor->schedule->ready, actor, ready_prev, ready_next);
  actor->ready = false;
}

void actor_stop(struct actor *actor) {
  if (!actor->schedule)
    return;
  if (actor->ready)
    leave_ready_list(actor);
  DL_DELETE(actor->schedule->actors, actor);
  actor->schedule = NULL;
}

void actor_wake(struct actor *actor) {
  if (actor->ready || !actor->schedule)
    return;
  actor->ready = true;
  DL_APPEND2(actor->schedule->ready, actor, ready_prev, ready_next);
}

void actor_wake_by(struct actor *actor, uint64_t time) {
  if (!actor->schedule)
    return;
  actor->wake_at = MIN(actor->wake_at, time);
  actor->schedule->next_timer = MIN(actor->schedule->next_timer, time);
}

bool actor_due(struct actor *actor, uint64_t time, uint64_t now) {
  if (time > now)
    actor_wake_by(actor, time);
  return time <= now;
}

void schedule_fire_timers(struct schedule *schedule, uint64_t now) {
  if (now < schedule->next_timer)
    return;
  schedule->next_timer = NEVER;
  struct actor *actor;
  DL_FOREACH (schedule->actors, actor) {
    if (actor_due(actor, actor->wake_at, now))
      actor_wake(actor);
  }
}

void schedule_wake_watchers(struct schedule *schedule) {
  for (struct actor *actor = schedule->actors; actor; actor = actor->next)
    if (actor->watches_work)
      actor_wake(actor);
}

bool schedule_run(struct schedule *schedule) {
  bool ran = schedule->ready != NULL;
  while (schedule->ready) {
    struct actor *actor = schedule->ready;
    leave_ready_list(actor);
    actor->wake_at = NEVER;
    actor->run(actor);
  }
  return ran;
}
