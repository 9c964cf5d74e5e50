/* The groups' pools in a softswitch. */
#ifndef ASK_SOFTSWITCH_POOLS_H
#define ASK_SOFTSWITCH_POOLS_H

#include "core/group/pool/pool.h"

enum { MOST_POOLS = 64 };

struct pools {
  struct user_kernels kernels;
  unsigned threads;
  struct crew *crew; /* While there are pools, if there is more than one thread. */
  size_t count;
  struct pool *open[MOST_POOLS];
};

int pools_add(struct pools *pools, const ask_pool *terms);
void pools_remove(struct pools *pools, uint64_t generation);
/* Passes over the frames that are of no pool. */
void pools_process(struct pools *pools, const ask_frame *frames, size_t count,
                   struct frame_builder *out);

#endif
