/* The groups' pools in a softswitch. */
#ifndef ASK_SOFTSWITCH_POOLS_H
#define ASK_SOFTSWITCH_POOLS_H

#include "core/group/pool/pool.h"

enum { MOST_POOLS = 64 };

struct pools {
  struct user_kernels kernels;
  unsigned threads;
  /* As in ask_backend_config. */
  void (*share)(void *share_user, size_t count, void (*work)(void *, size_t), void *argument);
  void *share_user;
  size_t count;
  struct pool *open[MOST_POOLS];
};

int pools_add(struct pools *pools, const ask_pool *terms);
void pools_remove(struct pools *pools, uint64_t generation);
/* Passes over the frames that are of no pool. */
void pools_process(struct pools *pools, const ask_frame *frames, size_t count,
                   struct frame_builder *out);

#endif
