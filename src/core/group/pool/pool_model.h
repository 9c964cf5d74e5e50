/* Predicts what a pool costs, after the model in De Sensi et al., "Flare", SC 2021.
 * bench/results.md has it beside measured figures. */
#ifndef ASK_GROUP_POOL_POOL_MODEL_H
#define ASK_GROUP_POOL_POOL_MODEL_H

#include <ask/allreduce.h>

struct pool_load {
  ask_algorithm algorithm;
  uint32_t members, threads, chunk_size;
  bool is_staggered;
};

/* Bytes of all members' chunks a second, for 32-bit elements, without the network. */
double pool_model_bandwidth(struct pool_load load);
/* What dense chunks touch of one cell. */
size_t pool_model_cell_memory(struct pool_load load);

#endif
