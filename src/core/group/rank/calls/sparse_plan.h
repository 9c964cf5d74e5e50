/* Cuts a sparse array into chunks whose result is sure to fit one frame, so that they travel like
 * dense ones. The ranks sum their counts of pairs by tile, split the tiles that have too many, and
 * sum again. */
#ifndef ASK_GROUP_RANK_CALLS_SPARSE_PLAN_H
#define ASK_GROUP_RANK_CALLS_SPARSE_PLAN_H

#include "core/base/base.h"

struct tile {
  uint64_t first, span;
  uint64_t pairs; /* Of all ranks. */
};

struct sparse_chunk {
  uint64_t first;
  uint32_t span;
  uint32_t room, own_pairs, result_pairs;
  bool has_result;
  uint64_t own_at, result_at;
};

struct sparse_plan {
  const uint64_t *indices;
  uint64_t own_pairs;
  uint32_t room; /* For pairs in a chunk. */

  struct tile *tiles; /* Those with pairs, in order. */
  size_t tile_count;
  uint64_t child_span;
  uint32_t *counts; /* For the children of the crowded tiles. NULL once there are none. */
  size_t child_count;

  struct sparse_chunk *chunks; /* With an empty one after the last. */
  size_t chunk_count, chunks_in_place;
  uint64_t result_room;
};

/* These two fail only without memory. After each, the ranks sum `counts` in place and call
 * sparse_plan_advance(), until there are none, and the chunks are cut. */
bool sparse_plan_start(struct sparse_plan *plan, uint64_t length, uint64_t all_pairs);
bool sparse_plan_advance(struct sparse_plan *plan);
void sparse_plan_free(struct sparse_plan *plan);

#endif
