#include "core/task/send/replay_log.h"

#include <criterion/criterion.h>

enum { BLOCKS = 300, BLOCKS_A_ROUND = 110, SIZE = 60000, TUPLES = 7 };

Test(replay_log, a_long_one_keeps_every_byte_in_its_round) {
  struct block_queue log = {0}, acknowledged = {0};
  for (uint32_t i = 0; i < BLOCKS; i++) {
    struct block *block = block_new(BLOCK_ROWS, SIZE);
    *block = (struct block){.size = SIZE, .tuples = TUPLES, .round = i / BLOCKS_A_ROUND};
    memset(block->bytes, (int)i, SIZE);
    block_queue_push(&acknowledged, block);
    replay_log_add(&log, &acknowledged);
  }
  cr_assert(log.last->is_joined);
  replay_log_commit(&log, 0);
  cr_assert_eq(log.tuples, TUPLES * (BLOCKS - BLOCKS_A_ROUND));
  uint32_t next = BLOCKS_A_ROUND;
  for (const struct block *block = log.first; block; block = block->next) {
    for (size_t at = 0; at < block->size; at += SIZE, next++) {
      cr_assert_eq(block->round, next / BLOCKS_A_ROUND);
      cr_assert(block->bytes[at] == (uint8_t)next && block->bytes[at + SIZE - 1] == (uint8_t)next);
    }
  }
  cr_assert_eq(next, BLOCKS);
  replay_log_commit(&log, 2);
  cr_assert(!log.first && !log.bytes && !log.tuples);
}
