#include "core/task/send/watermark.h"

/* In milliseconds. Each checkpoint empties the combiner, so they are rare when nobody waits. */
enum { SHORTEST_GAP = 50, GAP_WHILE_BEHIND = 1000, GAP_FOR_POSITION = 3000, FIRST_IDLE = 250 };
enum { LONGEST_GAP = 30000 };

void watermark_init(struct watermark *self, int64_t window, int64_t lateness, int64_t clock) {
  *self = (struct watermark){window, lateness, .pushed_at = clock, .claimed_at = clock,
                             .claimed = NO_CLAIM};
}

void watermark_note(struct watermark *self, const int64_t *times, size_t count, int64_t clock) {
  int64_t *latest = self->latest;
  if (times && self->stamps != STAMPS_TIMES)
    latest[0] = latest[1] = latest[2] = times[0];
  for (size_t i = count - MIN(count, 3); times && i < count; i++) {
    latest[0] = latest[1];
    latest[1] = latest[2];
    latest[2] = times[i];
  }
  self->stamps = times ? STAMPS_TIMES : MAX(self->stamps, STAMPS_CLOCK);
  self->pushed_at = clock;
  self->pushed_first_at = self->has_pushed ? self->pushed_first_at : clock;
  self->has_pushed = true;
}

static int64_t front(const struct watermark *self) {
  const int64_t *latest = self->latest;
  return MAX(MIN(latest[0], latest[1]), MIN(MAX(latest[0], latest[1]), latest[2]));
}

/* Times in whole seconds trail the clock by up to one. */
static int64_t quiet_spell(const struct watermark *self) {
  return self->stamps ? self->lateness + 1000 : FIRST_IDLE;
}

static bool is_timely(const struct watermark *self, int64_t time) {
  return self->stamps && time >= self->pushed_at - quiet_spell(self) &&
         time <= self->pushed_at + MOST_CLOCK_SKEW;
}

static struct claim by_clock(const struct watermark *self, int64_t passed, int64_t for_sure) {
  int64_t next = (window_number(passed, self->window) + 1) * self->window;
  return (struct claim){passed, for_sure, (uint64_t)(next - passed), ASK_PACE_CAUGHT_UP};
}

static struct claim claim_at(const struct watermark *self, ask_pace pace, int64_t clock) {
  if (!self->window || pace == ASK_PACE_UNORDERED)
    return NO_CLAIM;
  if (self->stamps == STAMPS_CLOCK)
    return by_clock(self, clock, clock);
  int64_t by_times = self->stamps ? front(self) - self->lateness : DAWN;
  if (pace == ASK_PACE_BEHIND)
    return (struct claim){by_times, by_times, .pace = pace};
  if (is_timely(self, front(self)) || is_timely(self, self->latest[2])) {
    int64_t passed = MAX(is_timely(self, front(self)) ? by_times : DAWN, clock - self->lateness);
    return by_clock(self, passed, passed);
  }
  int64_t left = self->pushed_at + quiet_spell(self) - clock;
  if (left <= 0 || clock < self->pushed_at)
    return by_clock(self, clock - self->lateness, by_times);
  return (struct claim){by_times, by_times, (uint64_t)MIN(left, LONGEST_WINDOW), pace};
}

int64_t watermark_delay(const struct watermark *self, ask_pace pace, int64_t clock) {
  const struct claim *old = &self->claimed, now = claim_at(self, pace, clock);
  int64_t gap = now.pace == ASK_PACE_CAUGHT_UP ? SHORTEST_GAP
                : now.pace == ASK_PACE_BEHIND  ? GAP_WHILE_BEHIND
                                               : GAP_FOR_POSITION;
  int64_t age = clock - self->claimed_at;
  if (age < 0)
    return 0;
  if (now.pace == ASK_PACE_CAUGHT_UP && now.passed == DAWN)
    return (int64_t)now.next_within;
  bool has_news =
      !old->next_within || now.pace == ASK_PACE_UNORDERED ||
      now.passed < old->passed - self->window - self->lateness ||
      window_number(now.passed, self->window) > window_number(old->passed, self->window);
  int64_t promised = old->next_within ? (int64_t)old->next_within : DUSK;
  int64_t delay = MIN(has_news ? gap : DUSK, promised) - age;
  /* A kill costs what it has read since the last one. Its neighbours keep the same beat. */
  if (self->has_pushed && self->window > LONGEST_GAP)
    delay =
        MIN(delay, (window_number(self->pushed_first_at, LONGEST_GAP) + 1) * LONGEST_GAP - clock);
  return MAX(now.next_within ? MIN(delay, (int64_t)now.next_within) : delay, 0);
}

struct claim watermark_claim(struct watermark *self, ask_pace pace, int64_t clock) {
  self->claimed_at = clock;
  self->has_pushed = false;
  return self->claimed = claim_at(self, pace, clock);
}
