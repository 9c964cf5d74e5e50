/* Shared memory for the ranks of one simulated host. */
#ifndef ASK_SIM_MEMORY_H
#define ASK_SIM_MEMORY_H

#include "core/group/rank/paths/shared_memory.h"
#include "sim/world.h"

struct shared_memory *memory_open(const struct host *host);
/* Accepts NULL. */
void memory_close(struct shared_memory *shared);

#endif
