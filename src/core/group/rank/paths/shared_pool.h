/* Where the ranks of one host combine one lane's chunks. Each writes its own into shared memory.
 * If the group has other hosts, the leader combines them, takes the sum there, and brings the
 * result back. If not, the ranks take turns to combine, or for a small call each does so itself. */
#ifndef ASK_GROUP_RANK_PATHS_SHARED_POOL_H
#define ASK_GROUP_RANK_PATHS_SHARED_POOL_H

#include "core/group/pool/fold.h"
#include "core/group/rank/paths/feed.h"
#include "core/group/rank/paths/handover.h"
#include "core/group/rank/paths/shared_memory.h"

struct shared_pool {
  struct node *node;
  struct shared_memory *memory;
  const struct neighbours *neighbours;
  const struct fold *fold;
  struct feed *source;
  bool has_all_ranks;
  uint32_t slots; /* The most chunks that a rank has under way. */

  struct feed sums; /* For the leader's carriers. */
  struct shared_chunk *chunks;
  struct shared_flight *flights;
  uint64_t oldest, combined, next;
  bool has_news;
  struct turn turn;
  struct handover handover;
};

/* These two need the fields above the blank line. Starting fails only without memory. */
size_t shared_pool_size(const struct shared_pool *self);
bool shared_pool_start(struct shared_pool *self);
/* Accepts one that was never started. */
void shared_pool_stop(struct shared_pool *self);

/* Needs `chunks`, which has shared_pool_size() bytes. */
void shared_pool_step(struct shared_pool *self);

#endif
