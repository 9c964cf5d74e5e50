/* Where a carrier gets its chunks, and leaves their results. */
#ifndef ASK_GROUP_RANK_PATHS_FEED_H
#define ASK_GROUP_RANK_PATHS_FEED_H

#include "core/group/rank/calls/call.h"
#include "core/net/node.h"

struct ticket {
  struct call *call;
  uint64_t number; /* In the call's pass. */
  uint64_t place;  /* In shared memory, if it came from there. */
};

struct feed {
  /* Gives the next chunk, if it is ready and its route is among the bits of `routes`. Its data is
   * in `room`, which has LARGEST_CHUNK bytes, or else lasts until it is settled. */
  bool (*take)(struct feed *self, unsigned routes, uint8_t *room, struct ticket *ticket,
               struct chunk *chunk);
  /* As call_take_result(). */
  bool (*settle)(struct feed *self, struct ticket ticket, const struct chunk *result,
                 bool is_last_try);
};

/* Limits the chunks that a carrier takes at one go. Ranks of one host would otherwise keep their
 * nodes from the sockets for a whole call. */
struct turn {
  uint64_t began_at, first_chunk;
};

static inline bool turn_is_over(struct turn *turn, uint64_t next_chunk, uint32_t most,
                                const struct node *node, struct actor *owner) {
  if (node->now != turn->began_at)
    *turn = (struct turn){node->now, next_chunk};
  bool is_over = next_chunk - turn->first_chunk >= most;
  if (is_over)
    actor_wake_by(owner, node->now + 1);
  return is_over;
}

#endif
