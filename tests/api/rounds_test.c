/* A task outlives its switch. */
#include "api/harness.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(rounds, .fini = close_all, .timeout = 60);

static const struct stream_shape short_keys = {1, 500, 8, VALUES_SMALL};

static ask_task *sender_to(ask_task *receiver, uint64_t replay_memory) {
  return new_task(TASK(.context = new_context(NULL), .to = address_of(receiver), .combine = ASK_OFF,
                       .replay_memory = replay_memory));
}

static void push_until_rows_flow(ask_task *sender, struct tuples *input) {
  for (uint64_t before = stats_of(sender).rows_sent; stats_of(sender).rows_sent == before;
       usleep(10000))
    push_drawn(sender, input, input->count, &short_keys, 10000);
}

Test(rounds, a_task_goes_on_while_its_switch_is_replaced) {
  for (ask_op op = ASK_OP_SUM; op <= ASK_OP_MAX; op++, close_all()) {
    ask_switch *sw = new_switch(SWITCH(.listen = ANY_PORT));
    char *address = strdup(switch_info(sw).address);
    ask_task *receiver = remote_receiver(TASK(.switch_address = address, .op = op, .senders = 1));
    ask_task *sender = sender_to(receiver, 0);
    struct tuples input = {0};
    push_until_rows_flow(sender, &input);
    close_switch(sw);
    while (!stats_of(sender).tuples_replayed)
      usleep(1000);
    push_drawn(sender, &input, 2, &short_keys, 50000);
    new_switch(SWITCH(.listen = address));
    push_until_rows_flow(sender, &input);
    cr_assert_eq(ask_finish(sender), ASK_OK);
    assert_pulls_exact(receiver, &input, op);
    cr_assert_geq(stats_of(receiver).switch_losses, 1);
    free(address);
  }
}

Test(rounds, a_small_replay_log_makes_more_rounds_and_the_same_result) {
  ask_switch *sw = new_switch(SWITCH(.listen = ANY_PORT));
  ask_task *receiver =
      remote_receiver(TASK(.switch_address = switch_info(sw).address, .cells = 1024, .senders = 2));
  ask_task *senders[] = {sender_to(receiver, 200000), sender_to(receiver, 200000)};
  struct tuples input = {0};
  for (uint64_t i = 0; i < 40; i++)
    push_drawn(senders[i % 2], &input, i, &short_keys, 50000);
  cr_assert(ask_finish(senders[0]) == ASK_OK && ask_finish(senders[1]) == ASK_OK);
  assert_pulls_exact(receiver, &input, ASK_OP_SUM);
  cr_assert_geq(stats_of(receiver).swaps, 4);
}

Test(rounds, a_sender_that_has_finished_counts_though_it_and_the_switch_are_gone) {
  ask_switch *sw = new_switch(SWITCH(.listen = ANY_PORT));
  ask_task *receiver =
      remote_receiver(TASK(.switch_address = switch_info(sw).address, .senders = 2));
  ask_task *first = sender_to(receiver, 0), *second = sender_to(receiver, 0);
  struct tuples input = {0};
  push_until_rows_flow(first, &input);
  push_until_rows_flow(second, &input);
  cr_assert_eq(ask_finish(first), ASK_OK);
  close_task(first);
  close_switch(sw);
  cr_assert_eq(ask_finish(second), ASK_OK);
  assert_pulls_exact(receiver, &input, ASK_OP_SUM);
}
