/* A rank's part in the calls that run on the hosts. Each chunk climbs a tree of pools, and its
 * result comes down the same way. A pool's members are up to `radix` neighbouring ranks, or as many
 * pools of the level below. The ranks take turns to host each pool, so none sends more than twice
 * its array. The radix is a power of two, so the chunks meet in the same pairs as in a switch. */
#ifndef ASK_GROUP_RANK_BUTTERFLY_H
#define ASK_GROUP_RANK_BUTTERFLY_H

#include "core/group/pool/pool.h"
#include "core/group/rank/line.h"
#include "core/group/rank/peers.h"

enum { MOST_LEVELS = 10 }; /* With a radix of 2. */

struct butterfly {
  struct peers peers;
  struct user_kernels kernels;

  struct butterfly_sizes sizes;
  uint32_t levels;
  struct pool *pools[MOST_LEVELS]; /* Each from the first chunk that needs it. */
  struct line line;
  struct call_chunk *flights; /* The call is NULL once the result is in. */
  uint64_t oldest, next;
  uint64_t turn_began_at, first_of_turn;
  uint64_t progress_at, bytes_sent;
};

/* Needs the kernels, and what peers_start() does but for on_block. Fails only without memory. */
bool butterfly_start(struct butterfly *self, struct butterfly_sizes sizes);
/* Accepts one that was never started. */
void butterfly_stop(struct butterfly *self);
/* Changes a call's setting to that for the hosts. */
struct call_setting butterfly_setting(const struct butterfly *self, struct call_setting setting,
                                      const struct signature *signature);
void butterfly_step(struct butterfly *self);

static inline bool butterfly_is_busy(const struct butterfly *self) {
  return self->oldest < self->next;
}

#endif
