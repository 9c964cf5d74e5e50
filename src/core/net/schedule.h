/* Who in a node has work to do, and when. Events only wake an actor; it then looks at its whole
 * state once, so a batch of events costs one step, and no callback frees what its caller holds. */
#ifndef ASK_NET_SCHEDULE_H
#define ASK_NET_SCHEDULE_H

#include "core/base/base.h"

struct actor {
  struct schedule *schedule;
  void (*run)(struct actor *actor); /* Asks again for any timer that it still needs. */
  uint64_t wake_at;
  /* Of timers for one time, the older actor's fires first. So a receiver names the cause of a
   * timeout before a sender beside it can give up on it. */
  uint64_t number;
  bool ready;
  bool watches_work; /* It wakes whenever the workers have news. */
  struct actor *prev, *next, *ready_prev, *ready_next;
  struct {
    struct actor *parent, *children, *prev, *next;
  } timer;
};

struct schedule {
  struct actor *actors, *ready;
  struct actor *timers; /* A pairing heap by wake_at, since a receiver may have thousands. */
  uint64_t started;
};

/* It runs once soon. */
void actor_start(struct actor *actor, struct schedule *schedule, void (*run)(struct actor *));
/* Accepts an actor that is not running. */
void actor_stop(struct actor *actor);
void actor_wake(struct actor *actor);
void actor_wake_by(struct actor *actor, uint64_t time);
/* Whether the time has come. If not, the actor wakes when it does. */
bool actor_due(struct actor *actor, uint64_t time, uint64_t now);

uint64_t schedule_next_timer(const struct schedule *schedule);
void schedule_fire_timers(struct schedule *schedule, uint64_t now);
void schedule_wake_watchers(struct schedule *schedule);
/* Returns whether any actor ran. */
bool schedule_run(struct schedule *schedule);

#endif
