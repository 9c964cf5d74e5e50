#include "core/task/windows/history.h"

static void replace(struct history *self, size_t first, size_t end, struct period period) {
  memmove(&self->periods[first + 1], &self->periods[end], (self->count - end) * sizeof period);
  self->periods[first] = period;
  self->count = (uint32_t)(self->count + 1 - (end - first));
}

void history_add(struct history *self, struct period period) {
  const struct period *all = self->periods;
  size_t end = self->count, first;
  while (end && all[end - 1].start > period.end)
    end--;
  for (first = end; first && all[first - 1].end >= period.start; first--)
    period = (struct period){MIN(period.start, all[first - 1].start),
                             MAX(period.end, all[first - 1].end)};
  replace(self, first, end, period);
  if (self->count <= MOST_PERIODS)
    return;
  size_t closest = 0;
  for (size_t i = 1; i + 1 < self->count; i++)
    if (all[i + 1].start - all[i].end < all[closest + 1].start - all[closest].end)
      closest = i;
  replace(self, closest, closest + 2, (struct period){all[closest].start, all[closest + 1].end});
}

bool history_overlaps(const struct history *self, struct period period) {
  size_t end = self->count;
  while (end && self->periods[end - 1].start >= period.end)
    end--;
  return end && self->periods[end - 1].end > period.start;
}
