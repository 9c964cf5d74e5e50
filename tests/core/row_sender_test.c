#include "core/task/send/row_sender.h"

#include <criterion/criterion.h>

Test(row_sender, keeps_the_rounds_after_the_one_that_is_committed) {
  struct row_sender sender = {.stage = ROWS_ON, .round.generation = 7};
  for (uint32_t i = 0; i < 6; i++) {
    struct block *block = block_new(BLOCK_ROWS, 0);
    block->round = i / 2;
    block->tuples = 1;
    block_queue_push(&sender.log, block);
  }
  row_sender_on_round(&sender, &(struct message){MESSAGE_COMMIT, .round = {7, .number = 1}});
  cr_assert_eq(sender.log.tuples, 2);
  cr_assert_eq(sender.log.first->round, 2);
  block_queue_free(&sender.log);
}
