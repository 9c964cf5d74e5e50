#include "core/net/congestion.h"

#include <math.h>

#define SCALE 0.4 /* C */
#define BETA 0.7
#define RENO_SLOPE (3 * (1 - BETA) / (1 + BETA))
enum { FEWEST_SEGMENTS = 2 };

void congestion_init(struct congestion *self, struct congestion_limits limits) {
  *self = (struct congestion){limits.segment, MAX(limits.first / limits.segment, FEWEST_SEGMENTS),
                              .threshold = INFINITY};
}

static double cubic_window(const struct congestion *self, double time) {
  double past_plateau = time - self->time_to_plateau;
  return SCALE * past_plateau * past_plateau * past_plateau + self->plateau;
}

void congestion_on_delivery(struct congestion *self, size_t bytes, uint64_t elapsed,
                            uint64_t round_trip) {
  double segments = (double)bytes / self->segment;
  if (congestion_is_in_slow_start(self)) {
    self->window = MIN(self->window + segments, self->threshold);
    return;
  }
  self->time_growing += seconds_of(elapsed);
  self->reno_window +=
      (self->reno_window < self->plateau ? RENO_SLOPE : 1) * segments / self->window;
  double target = cubic_window(self, self->time_growing + seconds_of(round_trip));
  target = MIN(MAX(target, self->window), 1.5 * self->window);
  self->window += (target - self->window) * MIN(segments / self->window, 1);
  self->window = MAX(self->window, self->reno_window);
}

/* By Newton's method, since the bindings' library depends on no libm. */
static double cube_root(double cube) {
  double root = 1 + cube / 3;
  while (root * root * root > 1.001 * cube + 1e-9)
    root = (2 * root + cube / (root * root)) / 3;
  return root;
}

void congestion_on_event(struct congestion *self) {
  /* A flow that falls short of its last plateau has a newcomer beside it, and makes more room. */
  self->plateau = self->window * (self->window < self->plateau ? (1 + BETA) / 2 : 1);
  self->window = self->threshold = self->reno_window = MAX(self->window * BETA, FEWEST_SEGMENTS);
  self->time_to_plateau = cube_root(MAX(self->plateau - self->window, 0) / SCALE);
  self->time_growing = 0;
}

void congestion_on_silence(struct congestion *self, bool is_new_event) {
  self->window_before_silence = MAX(self->window_before_silence, self->window);
  if (is_new_event)
    congestion_on_event(self);
  self->window = 1;
}

void congestion_on_silence_end(struct congestion *self, bool was_only_late) {
  if (was_only_late)
    self->window = MAX(self->window, self->window_before_silence);
  self->window_before_silence = 0;
}
