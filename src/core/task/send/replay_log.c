#include "core/task/send/replay_log.h"

#include "core/base/pages.h"

/* A long log is copied to huge pages. That costs far less than the faults of fresh small ones, and
 * lets the packer use the same memory again and again. */
#define LONGEST_UNJOINED (2 * HUGE_PAGE)
#define JOINED_CAPACITY (HUGE_PAGE - sizeof(struct block) - BLOCK_SLACK)

static bool make_room(struct block_queue *log, const struct block *block) {
  const struct block *last = log->first ? log->last : NULL;
  if (last && last->is_joined && last->round == block->round &&
      last->size + block->size <= JOINED_CAPACITY)
    return true;
  struct block *joined = log->bytes > LONGEST_UNJOINED ? huge_page_new() : NULL;
  if (!joined)
    return false;
  *joined = (struct block){
      .kind = BLOCK_ROWS, .is_joined = true, .layout = block->layout, .round = block->round};
  block_queue_push(log, joined);
  return true;
}

void replay_log_add(struct block_queue *log, struct block_queue *blocks) {
  for (struct block *block; (block = block_queue_pop(blocks));) {
    if (!make_room(log, block)) {
      block_queue_push(log, block);
      continue;
    }
    memcpy(log->last->bytes + log->last->size, block->bytes, block->size);
    log->last->size += block->size;
    log->last->tuples += block->tuples;
    log->bytes += block->size;
    log->tuples += block->tuples;
    free(block);
  }
}

void replay_log_commit(struct block_queue *log, uint32_t round) {
  while (log->first && log->first->round <= round)
    free(block_queue_pop(log));
}
