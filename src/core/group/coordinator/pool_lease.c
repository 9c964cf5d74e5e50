#include "core/group/coordinator/pool_lease.h"

#include "core/group/pool/pool.h"
#include "core/group/pool/pool_model.h"

#define LINK_BYTES_A_SECOND 250e6
#define SECONDS_OF_STALL 0.004 /* For which a busy host may leave a rank waiting. */
#define MEMORY_OF_LANE (512 * MIB)
#define FAR_BYTES_A_SECOND 125e6
enum { FEWEST_SLOTS = 16, MOST_SLOTS = 256, MOST_FAR_SLOTS = 4096, LARGEST_RADIX = 32 };
enum { SLOTS_AT_HOSTS = 512 }; /* At most. Each host finds out how many it needs. */

static bool fits(struct pool_sizes sizes, uint32_t members) {
  ask_pool terms = {.members = members, .cells = 2 * sizes.slots, .chunk_size = sizes.chunk_size};
  return pool_memory(&terms) <= MEMORY_OF_LANE;
}

/* By Little's law, at the rate that a member can get. Any call may ask for the tree, which is the
 * slowest. */
static uint32_t slots_for(uint32_t members, uint32_t chunk_size) {
  struct pool_load load = {ASK_ALGORITHM_TREE, members, .threads = 1, .chunk_size = chunk_size};
  double rate = MIN(pool_model_bandwidth(load) / members, LINK_BYTES_A_SECOND);
  uint32_t slots = (uint32_t)(rate * SECONDS_OF_STALL / chunk_size);
  return (uint32_t)floor_power_of_two(MIN(MAX(slots, FEWEST_SLOTS), MOST_SLOTS));
}

struct pool_sizes pool_sizes_for(uint32_t members, size_t frame_limit, uint64_t round_trip) {
  uint32_t chunk_size = (uint32_t)(frame_limit - CHUNK_AT) / 8 * 8;
  /* A lost chunk holds its cell for a second round trip. */
  double in_flight = 2 * FAR_BYTES_A_SECOND * seconds_of(round_trip) / chunk_size;
  struct pool_sizes sizes = {
      chunk_size, MAX(slots_for(members, chunk_size),
                      (uint32_t)floor_power_of_two((uint64_t)MIN(in_flight, MOST_FAR_SLOTS)))};
  while (!fits(sizes, members) && sizes.slots > FEWEST_SLOTS)
    sizes.slots /= 2;
  while (!fits(sizes, members) && sizes.chunk_size > SMALLEST_CHUNK)
    sizes.chunk_size -= 8;
  return sizes;
}

/* Each level costs two hops, and each member of a cluster two connections. So there is one level
 * for a few ranks, and two for more. */
struct butterfly_sizes butterfly_sizes_for(uint32_t ranks) {
  uint32_t radix = ranks <= LARGEST_RADIX ? LARGEST_RADIX : 2;
  while (radix * radix < ranks)
    radix *= 2;
  return (struct butterfly_sizes){radix, SLOTS_AT_HOSTS};
}

static bool has_pools(const struct controller *controller) {
  return controller->capabilities.cells && controller->backend->open_pool;
}

bool has_full_pools(const struct controller *controller) {
  return has_pools(controller) && controller->capabilities.full_pools;
}

bool pool_lease_open(struct pool_lease *lease, const struct controller *controller, ask_pool terms,
                     uint64_t parents_generation) {
  struct node *node = controller->node;
  terms.size = sizeof terms;
  uint64_t marks = parents_generation ? 0 : controller_token_marks(controller);
  terms.generation = node_new_generation(node) | marks;
  terms.member_generation = node_new_generation(node) | marks;
  terms.parent_answers = parents_generation;
  if (!has_pools(controller) || controller->backend->open_pool(controller->instance, &terms))
    return false;
  *lease = (struct pool_lease){controller,
                               terms,
                               {.generation = terms.generation, .peers = terms.members},
                               {.generation = parents_generation}};
  if (node_add_sink(node, SINKS_OF_SWITCH, &lease->token) &&
      (!parents_generation || node_add_sink(node, SINKS_OF_SWITCH, &lease->parents_answers)))
    return true;
  pool_lease_close(lease);
  return false;
}

void pool_lease_close(struct pool_lease *lease) {
  if (!lease->controller)
    return;
  const struct controller *controller = lease->controller;
  node_remove_sink(controller->node, SINKS_OF_SWITCH, &lease->token);
  node_remove_sink(controller->node, SINKS_OF_SWITCH, &lease->parents_answers);
  controller->backend->close_pool(controller->instance, lease->terms.generation);
  *lease = (struct pool_lease){0};
}
