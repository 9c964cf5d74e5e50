#include "core/net/congestion.h"

void congestion_init(struct congestion *self, struct congestion_limits limits) {
  *self = (struct congestion){limits, MIN(limits.first, limits.most), .threshold = limits.most};
}

void congestion_on_delivery(struct congestion *self, uint32_t items) {
  if (self->allowed < self->threshold) {
    self->allowed = MIN(self->allowed + items, self->threshold);
  } else {
    self->growth += items * self->limits.fewest;
    uint32_t steps = self->growth / self->allowed;
    self->growth %= self->allowed;
    self->allowed += steps;
  }
  self->allowed = MIN(self->allowed, self->limits.most);
}

void congestion_on_event(struct congestion *self) {
  self->allowed = self->threshold = MAX(self->allowed / 2, self->limits.fewest);
}

void congestion_on_silence(struct congestion *self, bool is_new_event) {
  self->allowed_before_silence = MAX(self->allowed_before_silence, self->allowed);
  if (is_new_event)
    congestion_on_event(self);
  self->allowed = self->limits.fewest;
}

void congestion_on_silence_end(struct congestion *self, bool was_only_late) {
  if (was_only_late)
    self->allowed = MAX(self->allowed, self->allowed_before_silence);
  self->allowed_before_silence = 0;
}
