/* A rank's chunks on their way through the switch's pool, or through the pools of all ranks. Every
 * rank numbers them alike, across calls, so no late frame can be taken for one of the next call. */
#ifndef ASK_GROUP_CONVEYOR_H
#define ASK_GROUP_CONVEYOR_H

#include "core/group/call.h"
#include "core/group/seat.h"
#include "core/round_trip.h"

/* Neighbours that go to one host, so that they can cross the kernel as one batch. */
enum { RUN_LENGTH = 4 };

struct flight {
  struct call *call; /* NULL once the result is in. */
  uint64_t number, sent_at, asked_at;
  unsigned queries;
};

struct conveyor {
  struct sink sink;
  struct node *node;
  struct pool_place place;
  const ask_address *pools; /* The switch, or each rank. */
  uint32_t pool_count, ranks;
  uint32_t stagger; /* Where a burst begins, in 65,536ths of it. */
  uint64_t longest_pause;
  struct failure *failure;
  struct actor *owner; /* Woken by results, to look at its calls and to step. */

  struct seat_claim seat;
  struct call *line;
  struct flight *flights;
  uint64_t oldest, next;
  uint32_t in_flight;
  float allowed, threshold;
  uint64_t recovering_until;
  unsigned caution; /* Doublings of the pause before a query, since some were needless. */
  uint64_t cautioned_until;
  struct round_trip round_trip;
  uint64_t last_done_sent_at, last_done, progress_at;
  uint64_t bytes_sent, resends;
};

/* Needs all down to `owner` set but the sink. Fails only without memory. */
bool conveyor_start(struct conveyor *conveyor, uint32_t chunk_size, uint64_t round_trip);
/* Accepts a conveyor that was never started. */
void conveyor_stop(struct conveyor *conveyor);
void conveyor_append(struct conveyor *conveyor, struct call *call);
void conveyor_step(struct conveyor *conveyor);

static inline bool conveyor_carries_words(const struct conveyor *conveyor) {
  return conveyor->place.device.kind != ADDRESS_NONE;
}

/* Of one host's pool. */
static inline uint32_t cells_of_host(uint32_t slots, uint32_t ranks) {
  return 2 * slots / ranks;
}

#endif
