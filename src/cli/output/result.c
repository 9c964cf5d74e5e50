#include "cli/output/result.h"

#include "cli/system.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct sharing {
  block_work *work;
  void *shared;
  size_t scratch_size;
  uint64_t block_count;
  _Atomic uint64_t next_block;
  _Atomic uint64_t failed_block; /* block_count while all is well. */
  pthread_mutex_t lock;
  struct failure *failure;
};

static void *work_on_blocks(void *shared) {
  struct sharing *sharing = shared;
  /* A thread without memory leaves the blocks to the others. */
  void *scratch = malloc(sharing->scratch_size + 1);
  while (scratch && sharing->failed_block == sharing->block_count) {
    /* A block once taken is worked on, since later ones may be waiting for it. */
    uint64_t block = sharing->next_block++;
    if (block >= sharing->block_count)
      break;
    struct failure failure;
    if (sharing->work(sharing->shared, block, scratch, &failure))
      continue;
    pthread_mutex_lock(&sharing->lock);
    if (block < sharing->failed_block) {
      sharing->failed_block = block;
      *sharing->failure = failure;
    }
    pthread_mutex_unlock(&sharing->lock);
  }
  free(scratch);
  return NULL;
}

bool result_share(const struct result *result, block_work *work, void *shared, size_t scratch_size,
                  struct failure *failure) {
  uint64_t blocks = result_block_count(result);
  unsigned threads = result->threads;
  struct sharing sharing = {.work = work,
                            .shared = shared,
                            .scratch_size = scratch_size,
                            .block_count = blocks,
                            .failed_block = blocks,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .failure = failure};
  run_parallel(blocks < threads ? (unsigned)blocks : threads, work_on_blocks, &sharing);
  if (sharing.failed_block < blocks)
    return false;
  return sharing.next_block >= blocks || FAIL(failure, "out of memory for the output's buffers");
}
