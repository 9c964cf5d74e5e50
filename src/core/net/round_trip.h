/* An estimate of a round trip, as in RFC 6298. */
#ifndef ASK_NET_ROUND_TRIP_H
#define ASK_NET_ROUND_TRIP_H

#include "core/base/base.h"

struct round_trip {
  uint64_t smoothed, variation;
};

static inline void round_trip_measure(struct round_trip *trip, uint64_t sample) {
  if (!trip->smoothed) {
    *trip = (struct round_trip){sample, sample / 2};
    return;
  }
  trip->variation = (3 * trip->variation + magnitude((int64_t)(trip->smoothed - sample))) / 4;
  trip->smoothed = (7 * trip->smoothed + sample) / 8;
}

static inline uint64_t round_trip_bound(const struct round_trip *trip) {
  return trip->smoothed + 4 * trip->variation;
}

#endif
