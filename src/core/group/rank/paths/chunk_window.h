/* One lane's chunks on their way through the switch's pool. Every member numbers them alike, across
 * calls, so no late frame can be taken for one of the next call. */
#ifndef ASK_GROUP_RANK_PATHS_CHUNK_WINDOW_H
#define ASK_GROUP_RANK_PATHS_CHUNK_WINDOW_H

#include "core/group/rank/paths/feed.h"
#include "core/net/recovery.h"

/* What the lanes have in common. */
struct pool_access {
  struct node *node;
  struct failure *failure;
  struct actor *owner; /* Woken by results, to look at its calls and to step. */
  struct pool_place place;
  ask_address to;
  bool is_full;
  uint32_t chunk_size;
  uint32_t stagger; /* Where a burst begins, in 65,536ths of it. */
  uint64_t round_trip, longest_pause;
  uint64_t progress_at, bytes_sent, resends;
};

struct flight {
  struct ticket ticket; /* The call is NULL once the result is in. */
  struct chunk chunk;
  uint64_t sent_at, overtaken_at;
  struct asking {
    uint64_t at;
    unsigned times;
  } quietly, for_result;
  uint32_t resends;
  bool had_wrong_result;
  bool may_await_rank; /* Some rank may not have made its call, so its time says nothing. */
};

struct chunk_window {
  struct pool_access *pool;
  struct feed *feed;
  uint32_t first_cell;

  struct flight *flights;
  uint8_t *data;
  uint64_t oldest, next;
  uint32_t in_flight;
  struct recovery recovery;
};

/* Needs the fields above the blank line. Fails only without memory. */
bool chunk_window_start(struct chunk_window *window);
/* Accepts one that was never started. */
void chunk_window_free(struct chunk_window *window);

void chunk_window_step(struct chunk_window *window);
/* Ignores an answer about another lane's cell. */
void chunk_window_on_answer(struct chunk_window *window, const struct header *header,
                            const struct chunk *answer);

/* It keeps all chunks whose results some member may lack. */
static inline uint64_t chunk_window_kept(const struct chunk_window *window) {
  return 2 * (uint64_t)window->pool->place.slots;
}

static inline struct flight *chunk_window_flight(const struct chunk_window *window,
                                                 uint64_t chunk) {
  return &window->flights[chunk % chunk_window_kept(window)];
}

static inline bool pool_is_of_words(const struct pool_access *pool) {
  return pool->place.device.kind != ADDRESS_NONE;
}

#endif
