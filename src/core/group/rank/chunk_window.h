/* A rank's chunks on their way through the switch's pool. Every rank numbers them alike, across
 * calls, so no late frame can be taken for one of the next call. */
#ifndef ASK_GROUP_RANK_CHUNK_WINDOW_H
#define ASK_GROUP_RANK_CHUNK_WINDOW_H

#include "core/group/rank/line.h"
#include "core/group/rank/replica.h"
#include "core/net/recovery.h"

struct flight {
  struct call *call; /* NULL once the result is in. */
  uint64_t number, sent_at, asked_at;
  unsigned queries;
  bool had_wrong_result, was_resent;
};

struct chunk_window {
  struct sink sink;
  struct node *node;
  struct pool_place place;
  ask_address to;
  uint32_t ranks;
  uint32_t stagger; /* Where a burst begins, in 65,536ths of it. */
  uint64_t longest_pause;
  struct failure *failure;
  struct actor *owner; /* Woken by results, to look at its calls and to step. */

  struct replica_claim replica;
  struct line line;
  struct flight *flights;
  uint64_t oldest, next;
  uint32_t in_flight, chunk_size;
  struct recovery recovery;
  uint64_t progress_at;
  uint64_t bytes_sent, resends;
};

/* Needs all down to `owner` set but the sink. Fails only without memory. */
bool chunk_window_start(struct chunk_window *window, uint32_t chunk_size, uint64_t round_trip);
/* Accepts one that was never started. */
void chunk_window_stop(struct chunk_window *window);

void chunk_window_step(struct chunk_window *window);

static inline bool chunk_window_carries_words(const struct chunk_window *window) {
  return window->place.device.kind != ADDRESS_NONE;
}

#endif
