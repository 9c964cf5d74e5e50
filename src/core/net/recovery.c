#include "core/net/recovery.h"

/* A busy host can leave a process waiting for milliseconds, which is no loss. */
#define SHORTEST_TIMEOUT (12 * MILLISECOND)
enum { MOST_DOUBLINGS = 16, MOST_CAUTION = 4 };

static bool is_before(uint32_t number, uint32_t other) {
  return (int32_t)(number - other) < 0;
}

static void round_trip_measure(struct round_trip *trip, uint64_t sample) {
  if (!trip->smoothed) {
    *trip = (struct round_trip){sample, sample / 2};
    return;
  }
  trip->variation = (3 * trip->variation + magnitude((int64_t)(trip->smoothed - sample))) / 4;
  trip->smoothed = (7 * trip->smoothed + sample) / 8;
}

static uint64_t round_trip_bound(const struct round_trip *trip) {
  return trip->smoothed + 4 * trip->variation;
}

void recovery_init(struct recovery *self, struct recovery_terms terms) {
  *self = (struct recovery){.terms = terms,
                            .round_trips[AT_FAR_END] = {terms.round_trip, terms.round_trip / 2},
                            .latest_answered.number = terms.first_number,
                            .recovering_until = terms.first_number,
                            .cautioned_until = terms.first_number};
  congestion_init(&self->congestion, terms.items);
}

void recovery_on_timed_answer(struct recovery *self, struct sending item, enum responder responder,
                              uint64_t now) {
  round_trip_measure(&self->round_trips[responder], now - item.at);
  congestion_on_silence_end(&self->congestion, false);
  self->backoff = 0; /* Only now, or a timeout that is too short would never be corrected. */
  if (responder == AT_FAR_END && item.at >= self->latest_answered.at)
    self->latest_answered = item;
}

/* The marks follow the items, so that the numbers' wrapping never puts them ahead again. */
void recovery_on_delivery(struct recovery *self, uint32_t items, uint32_t oldest) {
  congestion_on_delivery(&self->congestion, items);
  if (is_before(self->recovering_until, oldest))
    self->recovering_until = oldest;
  if (is_before(self->cautioned_until, oldest))
    self->cautioned_until = oldest;
}

static bool begins_recovery(struct recovery *self, uint32_t number, uint32_t next) {
  if (is_before(number, self->recovering_until))
    return false;
  self->recovering_until = next;
  self->caution -= self->caution > 0;
  return true;
}

void recovery_on_congestion(struct recovery *self, uint32_t number, uint32_t next) {
  if (begins_recovery(self, number, next))
    congestion_on_event(&self->congestion);
}

void recovery_on_silence(struct recovery *self, uint32_t number, uint32_t next) {
  self->backoff += recovery_timeouts(self, 0).usual < self->terms.longest_timeout;
  congestion_on_silence(&self->congestion, begins_recovery(self, number, next));
}

void recovery_on_late_answer(struct recovery *self) {
  congestion_on_silence_end(&self->congestion, true);
}

void recovery_on_needless_repeat(struct recovery *self, uint32_t oldest, uint32_t next) {
  if (is_before(oldest, self->cautioned_until))
    return;
  self->cautioned_until = next + 1;
  self->caution += self->caution < MOST_CAUTION;
}

uint64_t recovery_round_trip(const struct recovery *self) {
  return MAX(round_trip_bound(&self->round_trips[AT_FAR_END]),
             round_trip_bound(&self->round_trips[ON_THE_WAY]));
}

/* Backing off stops at the limit, which only a measured round trip may pass, and not by far. */
static uint64_t backed_off(const struct recovery *self, uint64_t first, unsigned doublings) {
  uint64_t longest = self->terms.longest_timeout;
  first = MIN(first, 8 * longest);
  return MAX(MIN(MIN(first, longest) << MIN(doublings, MOST_DOUBLINGS), longest), first);
}

struct timeouts recovery_timeouts(const struct recovery *self, unsigned repeats) {
  uint64_t expected = recovery_round_trip(self);
  return (struct timeouts){
      backed_off(self, MAX(2 * expected, SHORTEST_TIMEOUT), self->backoff + repeats),
      backed_off(self, MAX(expected, self->terms.shortest_if_overtaken), self->caution + repeats)};
}
