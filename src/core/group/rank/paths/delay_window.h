/* How many chunks a host has under way. TCP would fill the links' queues with any more, and then
 * lose packets. That stalls one stream, and with it all ranks. So the window grows only while
 * results come nearly as soon as they can. */
#ifndef ASK_GROUP_RANK_PATHS_DELAY_WINDOW_H
#define ASK_GROUP_RANK_PATHS_DELAY_WINDOW_H

#include "core/base/base.h"

/* It covers the time for which a busy host may leave a rank waiting. */
#define DELAY_ALLOWED (10 * MILLISECOND)
/* A queue that others keep full comes to count as part of the path. */
#define DELAY_PERIOD (2 * SECOND)

struct delay_window {
  uint64_t fewest, quarters; /* Of a chunk, beyond the fewest. */
  uint64_t least_delay, least_before, period_ends_at;
};

static inline uint64_t delay_window_size(const struct delay_window *self) {
  return self->fewest + self->quarters / 4;
}

static inline void delay_window_on_result(struct delay_window *self, uint64_t sent_at, uint64_t now,
                                          uint64_t in_flight) {
  uint64_t delay = now - sent_at;
  if (now >= self->period_ends_at) {
    self->least_before = self->period_ends_at ? self->least_delay : delay;
    self->least_delay = delay;
    self->period_ends_at = now + DELAY_PERIOD;
  }
  self->least_delay = MIN(self->least_delay, delay);
  if (delay > 2 * MIN(self->least_delay, self->least_before) + DELAY_ALLOWED)
    self->quarters -= self->quarters > 0;
  else if (2 * in_flight >= delay_window_size(self))
    self->quarters += 2;
}

#endif
