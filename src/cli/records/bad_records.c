#include "cli/records/bad_records.h"

#include "cli/system.h"

#include <inttypes.h>
#include <stdio.h>

enum { SHOWN_AT_ONCE = 10, SECONDS_BETWEEN = 10 };

void bad_records_add(struct bad_records *self, const struct failure *located) {
  double shown_at = self->shown_at, now = monotonic_seconds();
  uint64_t count = ++self->count;
  if (count <= SHOWN_AT_ONCE) {
    self->shown_at = now;
  } else if (now < shown_at + SECONDS_BETWEEN ||
             !atomic_compare_exchange_strong(&self->shown_at, &shown_at, now)) {
    self->unshown++;
    return;
  }
  char start[128] = "ask: warning: passed over a bad record: ";
  uint64_t unshown = atomic_exchange(&self->unshown, 0);
  if (unshown)
    snprintf(start, sizeof start,
             "ask: warning: passed over a bad record, after %" PRIu64 " not shown: ", unshown);
  say_without_waiting(start, located->text);
}

uint64_t bad_records_count(const struct bad_records *self) {
  return self->count;
}

void bad_records_summarise(struct bad_records *self) {
  uint64_t count = self->count;
  char text[64];
  snprintf(text, sizeof text, "%" PRIu64 " bad record%s in all", count, count == 1 ? "" : "s");
  if (count)
    say_without_waiting("ask: warning: passed over ", text);
}
