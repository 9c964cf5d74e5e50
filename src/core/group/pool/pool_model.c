#include "core/group/pool/pool_model.h"

#include "core/group/pool/cell.h"

/* Nanoseconds, fitted to bench/run's rows of the pool alone. */
#define FOR_A_FRAME 130.0
#define TO_SHARE_A_FRAME 95.0
#define TO_SEND_A_BYTE 0.045
#define TO_COMBINE_A_BYTE 0.025
#define TO_FETCH_A_BYTE 0.13 /* Of a buffer after a cell's first. Threads do not speed that up. */

static uint32_t buffers_of(struct pool_load load) {
  if (load.algorithm == ASK_ALGORITHM_SEVERAL_BUFFERS)
    return MIN(MIN(load.threads, load.members), MOST_BUFFERS);
  return load.algorithm == ASK_ALGORITHM_TREE ? load.members : 1;
}

/* One thread sends the results. Without staggering, all queue for the same shared buffer too. */
double pool_model_bandwidth(struct pool_load load) {
  bool is_contended = load.algorithm == ASK_ALGORITHM_SHARED_BUFFER && !load.is_staggered;
  double for_a_byte = TO_SEND_A_BYTE + TO_COMBINE_A_BYTE / (is_contended ? 1 : load.threads) +
                      TO_FETCH_A_BYTE * (buffers_of(load) - 1) / load.members;
  double for_a_frame = FOR_A_FRAME + (load.threads > 1 ? TO_SHARE_A_FRAME : 0);
  return 1e9 * load.chunk_size / (for_a_frame + for_a_byte * load.chunk_size);
}

/* The result, like each buffer, has room for the wide form. */
size_t pool_model_cell_memory(struct pool_load load) {
  return sizeof(struct cell) + (buffers_of(load) + 1) * partial_size(load.chunk_size);
}
