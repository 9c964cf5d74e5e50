/* What the system offers to the ranks of one host: memory that they all see, and a bell for each.
 */
#ifndef ASK_GROUP_RANK_PATHS_SHARED_MEMORY_H
#define ASK_GROUP_RANK_PATHS_SHARED_MEMORY_H

#include "core/base/failure.h"
#include "core/net/schedule.h"
#include "core/wire/messages/group_messages.h"

struct neighbours {
  uint32_t count, own; /* The first is their leader. */
  uint64_t bells[MOST_NEIGHBOURS];
};

struct shared_memory {
  uint64_t host;       /* The same for ranks that can share memory, and never 0. */
  uint64_t bell;       /* This rank's name among them. */
  struct actor *owner; /* Woken when its bell rings. The rank sets this. */
  /* The memory starts as zeros. While this returns NULL, the owner wakes when it should call again.
   * The leader's first call gives the others theirs. */
  void *(*map)(struct shared_memory *self, const struct neighbours *neighbours, size_t size,
               struct failure *failure);
  /* The neighbour then sees all that was written before. Returns false if it must be tried again.
   */
  bool (*ring)(struct shared_memory *self, uint32_t neighbour);
};

#endif
