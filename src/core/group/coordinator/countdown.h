/* A wait during which the node listens. It goes in ticks, of which a process that was suspended
 * loses only one, so what queued up meanwhile is still heard in time. */
#ifndef ASK_GROUP_COORDINATOR_COUNTDOWN_H
#define ASK_GROUP_COORDINATOR_COUNTDOWN_H

#include "core/net/schedule.h"

#define COUNTDOWN_TICK (50 * MILLISECOND)

struct countdown {
  uint64_t ticks_left, ticked_at;
};

static inline struct countdown countdown_of(uint64_t duration, uint64_t now) {
  return (struct countdown){duration / COUNTDOWN_TICK, now};
}

/* If it is not, the actor wakes for the next tick. */
static inline bool countdown_is_over(struct countdown *self, struct actor *actor, uint64_t now) {
  while (self->ticks_left && actor_due(actor, self->ticked_at + COUNTDOWN_TICK, now)) {
    self->ticks_left--;
    self->ticked_at = now;
  }
  return !self->ticks_left;
}

#endif
