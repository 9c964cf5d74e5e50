#include "core/net/recovery.h"

/* A busy host can leave a process waiting for milliseconds, which is no loss. */
#define SHORTEST_TIMEOUT (12 * MILLISECOND)
/* What is due within this time goes at once, so that frames cross the kernel in batches. */
#define BURST_TIME MILLISECOND
enum { MOST_DOUBLINGS = 16, MOST_CAUTION = 4 };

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
                            .usual_round_trip = terms.round_trip};
  congestion_init(&self->congestion, terms.bytes);
}

void recovery_on_timed_answer(struct recovery *self, struct sending item, enum responder responder,
                              uint64_t now) {
  round_trip_measure(&self->round_trips[responder], now - item.at);
  self->usual_round_trip = (7 * self->usual_round_trip + now - item.at) / 8;
  congestion_on_silence_end(&self->congestion, false);
  self->backoff = 0; /* Only now, or a timeout that is too short would never be corrected. */
  if (responder == AT_FAR_END && item.at >= self->latest_answered.at)
    self->latest_answered = item;
}

void recovery_on_held_answer(struct recovery *self, struct sending item) {
  self->latest_answered = item;
}

bool recovery_may_send(const struct recovery *self, size_t bytes_in_flight, const struct node *node,
                       struct actor *actor) {
  if (bytes_in_flight + self->terms.bytes.segment / 2 > recovery_allowed(self))
    return false;

  bool may_send = !node->is_backed_up && self->paced_until <= node->now;
  if (!may_send)
    actor_wake_by(actor, MAX(self->paced_until, node->now) + BURST_TIME / 2);
  return may_send;
}

/* A window is spread over a little less than a round trip, as in RFC 9002, and over half of one
 * while it doubles. */
void recovery_on_sent(struct recovery *self, size_t bytes, size_t bytes_in_flight, uint64_t now) {
  size_t allowed = recovery_allowed(self);
  uint64_t spread =
      self->usual_round_trip * (congestion_is_in_slow_start(&self->congestion) ? 5 : 8) / 10;
  self->paced_until = MAX(self->paced_until, now - MIN(now, BURST_TIME)) +
                      MIN(spread, self->terms.longest_timeout) * bytes / allowed;
  if (2 * bytes_in_flight >= allowed)
    self->window_used_at = now;
}

/* A window that was not in use has not been put to the test, and must not grow. */
void recovery_on_delivery(struct recovery *self, size_t bytes, uint64_t sent_at, uint64_t now) {
  uint64_t elapsed = MIN(now - self->delivered_at, now - sent_at);
  self->delivered_at = now;
  bool was_in_use = self->window_used_at + self->usual_round_trip >= sent_at;
  if (was_in_use && sent_at >= self->recovering_until)
    congestion_on_delivery(&self->congestion, bytes, elapsed, self->usual_round_trip);
}

static bool begins_recovery(struct recovery *self, uint64_t sent_at, uint64_t now) {
  if (sent_at < self->recovering_until)
    return false;
  self->recovering_until = now;
  self->caution -= self->caution > 0;
  return true;
}

void recovery_on_congestion(struct recovery *self, uint64_t sent_at, uint64_t now) {
  if (begins_recovery(self, sent_at, now))
    congestion_on_event(&self->congestion);
}

void recovery_on_silence(struct recovery *self, uint64_t sent_at, uint64_t now) {
  self->backoff += recovery_timeouts(self, 0).usual < self->terms.longest_timeout;
  congestion_on_silence(&self->congestion, begins_recovery(self, sent_at, now));
}

void recovery_on_late_answer(struct recovery *self) {
  congestion_on_silence_end(&self->congestion, true);
}

void recovery_on_needless_repeat(struct recovery *self, uint64_t now) {
  if (now < self->cautioned_until)
    return;
  self->cautioned_until = now + recovery_round_trip(self);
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
