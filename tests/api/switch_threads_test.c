#include "api/harness.h"

TestSuite(switch_threads, .fini = close_all, .timeout = 120);

enum { SENDERS = 3 };

/* The first sender is in the switch's own context. */
static void run_task(ask_context *context, const char *at, ask_context *of_receiver) {
  ask_task *receiver = new_task(TASK(.context = of_receiver, .name = "t", .listen = ANY_PORT,
                                     .senders = SENDERS, .switch_address = at));
  ask_task *senders[SENDERS];
  const char *to = address_of(receiver);
  for (size_t i = 0; i < SENDERS; i++)
    senders[i] = new_task(TASK(.context = i ? new_context(NULL) : context, .name = "t", .to = to,
                               .combine = ASK_OFF));
  struct tuples input = {0};
  for (size_t i = 0; i < SENDERS; i++) {
    push_drawn(senders[i], &input, i, &mixed_keys, 20000);
    cr_assert_eq(ask_finish(senders[i]), ASK_OK, "%s", ask_task_error(senders[i]));
  }
  assert_pulls_exact(receiver, &input, ASK_OP_SUM);
  cr_assert_str_eq(stats_of(receiver).backend, "softswitch");
  cr_assert_gt(stats_of(receiver).cells_drained, 0);
  for (size_t i = 0; i < SENDERS; i++)
    close_task(senders[i]);
  close_task(receiver);
}

Test(switch_threads, serve_parties_of_their_own_context_and_start_again) {
  ask_context *context = new_context(CONTEXT(.backend = "softswitch"));
  for (size_t round = 0; round < 2; round++) {
    ask_switch *sw = new_switch(SWITCH(.context = context, .listen = ANY_PORT, .threads = SENDERS));
    run_task(context, switch_info(sw).address, new_context(CONTEXT(.backend = "softswitch")));
    run_task(context, switch_info(sw).address, context);
    close_switch(sw);
  }
}
