#include "core/net/schedule.h"

#include "core/base/containers.h"

void actor_start(struct actor *actor, struct schedule *schedule, void (*run)(struct actor *)) {
  *actor = (struct actor){
      .schedule = schedule, .run = run, .wake_at = NEVER, .number = schedule->started++};
  DL_APPEND(schedule->actors, actor);
  actor_wake(actor);
}

static void leave_ready_list(struct actor *actor) {
  DL_DELETE2(actor->schedule->ready, actor, ready_prev, ready_next);
  actor->ready = false;
}

/* Joins two heaps, and returns the root. The first may be empty. */
static struct actor *meld(struct actor *a, struct actor *b) {
  if (!a)
    return b;
  bool a_is_first = a->wake_at == b->wake_at ? a->number < b->number : a->wake_at < b->wake_at;
  struct actor *parent = a_is_first ? a : b, *child = a_is_first ? b : a;
  DL_PREPEND2(parent->timer.children, child, timer.prev, timer.next);
  child->timer.parent = parent;
  return parent;
}

static struct actor *leave_parent(struct actor *actor) {
  /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow the links of the heap. */
  DL_DELETE2(actor->timer.parent->timer.children, actor, timer.prev, timer.next);
  actor->timer.parent = NULL;
  return actor;
}

static void cancel_timer(struct actor *actor) {
  if (actor->wake_at == NEVER)
    return;
  struct actor **timers = &actor->schedule->timers;
  if (actor->timer.parent)
    leave_parent(actor);
  else
    *timers = NULL;
  /* Melding the children in pairs keeps the heap shallow. */
  while (actor->timer.children && actor->timer.children->timer.next) {
    struct actor *first = leave_parent(actor->timer.children);
    struct actor *pair = meld(first, leave_parent(actor->timer.children));
    DL_APPEND2(actor->timer.children, pair, timer.prev, timer.next);
    pair->timer.parent = actor;
  }
  if (actor->timer.children)
    *timers = meld(*timers, leave_parent(actor->timer.children));
  actor->wake_at = NEVER;
}

void actor_stop(struct actor *actor) {
  if (!actor->schedule)
    return;
  cancel_timer(actor);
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
  if (!actor->schedule || time >= actor->wake_at)
    return;
  cancel_timer(actor);
  actor->wake_at = time;
  actor->schedule->timers = meld(actor->schedule->timers, actor);
}

bool actor_due(struct actor *actor, uint64_t time, uint64_t now) {
  if (time > now)
    actor_wake_by(actor, time);
  return time <= now;
}

uint64_t schedule_next_timer(const struct schedule *schedule) {
  return schedule->timers ? schedule->timers->wake_at : NEVER;
}

void schedule_fire_timers(struct schedule *schedule, uint64_t now) {
  while (schedule->timers && schedule->timers->wake_at <= now) {
    actor_wake(schedule->timers);
    cancel_timer(schedule->timers);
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
    cancel_timer(actor);
    actor->run(actor);
  }
  return ran;
}
