/* The registers of the program for groups, for a device with one port. */
#ifndef ASK_TESTS_P4_POOLS_H
#define ASK_TESTS_P4_POOLS_H

#include "core/wire/frames.h"
#include "p4/device.h"
#include "p4/model/faults.h"

struct device_pool {
  struct device_cell {
    uint32_t lap, awaited, sums[CHUNK_WORDS];
  } cells[POOL_CELLS];
  struct device_replica {
    uint32_t pools_token, own_token;
    struct sockaddr_in address;
  } replicas[1 << REPLICA_BITS];
};

struct device_pools {
  struct device_pool at[DEVICE_POOLS];
  uint64_t results;
};

/* Returns NULL unless the index is that of a cell. */
struct device_cell *device_cell_at(struct device_pools *pools, uint32_t index);
/* Takes a member's frame, and drops anything else. */
void device_pools_take(struct device_pools *pools, const uint64_t *tokens, struct packet *packet,
                       deliver_fn *answer, void *user);

#endif
