/* A pool in this node's backend, and the sizes that a group gets. */
#ifndef ASK_GROUP_COORDINATOR_POOL_LEASE_H
#define ASK_GROUP_COORDINATOR_POOL_LEASE_H

#include "core/switch/controller.h"

struct pool_lease {
  const struct controller *controller; /* NULL while it is not open. */
  ask_pool terms;
  struct sink token, parents_answers;
};

struct pool_sizes {
  uint32_t chunk_size, slots;
};

static inline uint32_t cells_for(uint32_t slots) {
  return 2 * LANES * slots;
}

/* For the most members that any of the group's pools has, and the longest round trip. */
struct pool_sizes pool_sizes_for(uint32_t members, size_t frame_limit, uint64_t round_trip);
struct butterfly_sizes butterfly_sizes_for(uint32_t ranks);

bool has_full_pools(const struct controller *controller);
/* Fills in the terms' size and its two tokens. `parents_generation` is that of a parent's answers.
 */
bool pool_lease_open(struct pool_lease *lease, const struct controller *controller, ask_pool terms,
                     uint64_t parents_generation);
/* Accepts one that is not open. */
void pool_lease_close(struct pool_lease *lease);

#endif
