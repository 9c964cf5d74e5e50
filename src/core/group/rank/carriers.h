/* All that takes a rank's chunks from its lines to where they are combined. In each lane:
 *
 *   line ─ shared pool, if it has neighbours ─┬─ switch, or the butterfly that stands in for it
 *     │                                       └─ butterfly of the hosts
 *     └─ butterfly of the ranks
 */
#ifndef ASK_GROUP_RANK_CARRIERS_H
#define ASK_GROUP_RANK_CARRIERS_H

#include "core/group/rank/line.h"
#include "core/group/rank/paths/butterfly.h"
#include "core/group/rank/paths/detour.h"
#include "core/group/rank/paths/shared_pool.h"
#include "core/group/rank/paths/switch_path.h"
#include "core/group/rank/routing.h"

struct call_lane {
  struct line line;
  struct shared_pool shared;
  struct detour detour;
  struct butterfly butterflies[ROUTES];
};

struct carriers {
  const struct routing *routing;
  struct shared_memory *memory; /* Or NULL. */
  struct peers peers;
  struct switch_path to_switch;
  struct fold fold;
  bool staggers;

  struct neighbours neighbours;
  struct call_lane lanes[LANES];
  bool is_busy;
  uint64_t moves, progress_at;
};

/* Needs the fields above the blank line, as far as their own headers say. These may fail the rank.
 */
void carriers_start(struct carriers *self);
/* Says in `loss` why the switch is of no use, if that is so. */
void carriers_step(struct carriers *self, struct failure *loss);
/* Once the path to the switch is closed: the oldest chunk that lacks a result from there, or NEVER.
 */
uint64_t carriers_oldest_chunk(const struct carriers *self, enum lane_kind lane);
/* Returns false if the hosts cannot give every rank the same results. */
bool carriers_stand_in(struct carriers *self, const uint64_t first_chunks[LANES]);
/* Accepts those that were never started. */
void carriers_stop(struct carriers *self);

#endif
