/* The congestion controller, CUBIC (RFC 9438): how many bytes may be in flight. Only recovery.c
 * calls it, so another can take its place. */
#ifndef ASK_NET_CONGESTION_H
#define ASK_NET_CONGESTION_H

#include "core/base/base.h"

/* In bytes. */
struct congestion_limits {
  uint32_t segment, first;
};

/* Windows are in segments, and times in seconds, as in the RFC. */
struct congestion {
  double segment;
  double window, threshold;
  double plateau, time_to_plateau; /* W_max and K. */
  double reno_window;
  double time_growing; /* Since the last cut, and only while the window was in use. */
  double window_before_silence;
};

void congestion_init(struct congestion *self, struct congestion_limits limits);
/* For bytes that went while the window was in use. `elapsed` is the time since the last call. */
void congestion_on_delivery(struct congestion *self, size_t bytes, uint64_t elapsed,
                            uint64_t round_trip);
/* A loss or a mark, at most once for all that was in flight together. */
void congestion_on_event(struct congestion *self);
/* Nothing at all has come back for a whole timeout. */
void congestion_on_silence(struct congestion *self, bool is_new_event);
/* The silence is over. If an item was only late, the window goes back to what it was. */
void congestion_on_silence_end(struct congestion *self, bool was_only_late);

static inline size_t congestion_allowed(const struct congestion *self) {
  return (size_t)(self->window * self->segment);
}

static inline bool congestion_is_in_slow_start(const struct congestion *self) {
  return self->window < self->threshold;
}

#endif
