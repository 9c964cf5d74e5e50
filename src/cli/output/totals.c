#include "cli/output/totals.h"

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
  void *scratch = calloc(1, sharing->scratch_size + 1);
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

bool totals_share(const struct totals *totals, unsigned threads, block_work *work, void *shared,
                  size_t scratch_size, struct failure *failure) {
  uint64_t blocks = totals_block_count(totals);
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

bool totals_charge(struct totals *totals, int64_t bytes, const char *option,
                   struct failure *failure) {
  uint64_t memory = atomic_fetch_add(&totals->memory, (uint64_t)bytes) + (uint64_t)bytes;
  return memory <= totals->memory_limit ||
         FAIL(failure,
              "the receiver reached its memory limit of %ju bytes with the copies that %s needs",
              (uintmax_t)totals->memory_limit, option);
}

struct copier {
  struct entry *entry;
  uint8_t *room;
};

static bool measure_total(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  (void)key;
  (void)value;
  *(size_t *)user += sizeof(struct total) + key_size;
  return true;
}

static bool copy_total(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  struct copier *copier = user;
  struct total *total = (struct total *)copier->room;
  total->value = value;
  total->key_size = (uint16_t)key_size;
  copier->room = mempcpy(total->key, key, key_size);
  copier->entry++->total = total;
  return true;
}

static bool copy_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  (void)scratch;
  struct totals *copies = shared;
  struct totals originals = {.task = copies->task, .count = copies->count};
  size_t size = TOTAL_SLACK;
  if (!totals_visit(&originals, block, measure_total, &size, failure) ||
      !totals_charge(copies, (int64_t)size, "--sort", failure))
    return false;
  struct copier copier = {copies->entries + block * TOTALS_BLOCK, malloc(size)};
  if (!(copies->allocations[block] = copier.room))
    return FAIL(failure, "out of memory for --sort");
  return totals_visit(&originals, block, copy_total, &copier, failure);
}

bool totals_copy(struct totals *totals, unsigned threads, struct failure *failure) {
  if (totals->count == 0)
    return true;
  if (!totals_charge(totals, (int64_t)(totals->count * sizeof *totals->entries), "--sort", failure))
    return false;
  totals->entries = malloc(totals->count * sizeof *totals->entries);
  totals->allocations = calloc(totals_block_count(totals), sizeof *totals->allocations);
  if (!totals->entries || !totals->allocations)
    return FAIL(failure, "out of memory for --sort");
  totals->allocation_count = totals_block_count(totals);
  return totals_share(totals, threads, copy_block, totals, 0, failure);
}

void totals_free(struct totals *totals) {
  for (size_t i = 0; i < totals->allocation_count; i++)
    free(totals->allocations[i]);
  free(totals->allocations);
  free(totals->entries);
}
