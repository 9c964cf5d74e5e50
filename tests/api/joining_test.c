#include "api/harness.h"

#include <stdio.h>

TestSuite(joining, .fini = close_all, .timeout = 120);

Test(joining, a_disagreement_names_both_sides) {
  const char *to = address_of(remote_receiver(TASK(.op = ASK_OP_MIN, .decimals = 2, .run = "a")));
  assert_open_fails(TASK(.to = to, .op = ASK_OP_MAX, .decimals = 2), ASK_ERROR_REFUSED,
                    "the sender has max, and the receiver has min");
  assert_open_fails(TASK(.to = to), ASK_ERROR_REFUSED,
                    "decimals: the sender has 0, and the receiver has 2");
  assert_open_fails(TASK(.to = to, .decimals = 2, .run = "b"), ASK_ERROR_REFUSED,
                    "the sender has \"b\", and the receiver has \"a\"");
  char twice[100];
  snprintf(twice, sizeof twice, "%s,%s", to, to);
  assert_open_fails(TASK(.to = twice, .decimals = 2), ASK_ERROR_REFUSED,
                    "partitions: the sender has 2, and the receiver has 1");
  new_task(TASK(.to = to, .decimals = 2, .run = "a"));
}

Test(joining, a_peer_that_never_comes_is_named) {
  ask_task *receiver = remote_receiver(TASK(.name = "job", .senders = 3, .join_timeout_ms = 1000));
  const char *to = address_of(receiver);
  ask_task *sender = new_task(TASK(.name = "job", .to = to, .has_rank = true, .rank = 1));
  assert_open_fails(TASK(.name = "other", .to = to, .join_timeout_ms = 300), ASK_ERROR_TIMEOUT,
                    "no task of that name");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_TIMEOUT, "rank 0, 2");
  ASSERT_FAILS(ask_wait(sender), sender, ASK_ERROR_TIMEOUT, "rank 0, 2");
}

Test(joining, the_number_of_senders_may_be_settled_before_or_after_they_join) {
  for (int joined = 0; joined <= 2; joined++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 100));
    for (int i = 0; i <= 2; i++) {
      if (i == joined)
        cr_assert_eq(ask_settle_senders(receiver, 2), ASK_OK);
      if (i == 2)
        break;
      ask_task *sender = new_task(TASK(.to = address_of(receiver)));
      push_one(sender, "a", 1 + i);
      cr_assert_eq(ask_finish(sender), ASK_OK);
      cr_assert(i || ask_test(receiver) == ASK_AGAIN);
    }
    assert_pulls_one(receiver, "a", 3);
  }
}

Test(joining, settling_leaves_no_sender_out) {
  ask_task *receivers[3];
  for (size_t i = 0; i < 3; i++)
    receivers[i] = remote_receiver(TASK(.senders = 5));
  new_task(TASK(.to = address_of(receivers[0])));
  new_task(TASK(.to = address_of(receivers[0])));
  new_task(TASK(.to = address_of(receivers[1]), .has_rank = true, .rank = 1));
  for (size_t i = 0; i < 3; i++) {
    ask_settle_senders(receivers[i], i < 2 ? 1 : 6);
    ASSERT_FAILS(ask_wait(receivers[i]), receivers[i], ASK_ERROR_REFUSED, "cannot settle on");
  }
}

Test(joining, tasks_share_a_port_and_private_ones_stay_private) {
  ask_context *context = new_context(NULL);
  ask_task *one = new_task(TASK(.context = context, .name = "one", .listen = ANY_PORT));
  const char *to = address_of(one);
  ask_task *two = new_task(TASK(.context = context, .name = "two", .listen = to));
  new_task(TASK(.context = context, .name = "private", .role = ASK_ROLE_RECEIVER));
  assert_open_fails(TASK(.name = "private", .to = to, .join_timeout_ms = 300), ASK_ERROR_TIMEOUT,
                    "no task of that name");
  assert_open_fails(TASK(.context = context, .name = "two", .listen = to), ASK_ERROR_USAGE,
                    "has a receiver here already");
  assert_open_fails(TASK(.listen = to), ASK_ERROR_SYSTEM, "Address already in use");
  ask_task *sender = new_task(TASK(.name = "two", .to = to));
  push_one(sender, "k", 2);
  cr_assert_eq(ask_wait(sender), ASK_OK);
  assert_pulls_one(two, "k", 2);
  cr_assert_eq(stats_of(one).senders_joined, 0);
}

Test(joining, a_receiver_is_no_switch) {
  assert_open_fails(TASK(.switch_address = address_of(remote_receiver(TASK()))), ASK_ERROR_REFUSED,
                    "a receiver, not a switch");
}

Test(joining, only_the_same_secret_gets_in) {
  ask_context_options *secret = CONTEXT(.secret = "0123456789abcdef", .secret_size = 16);
  ask_task *receiver = new_task(TASK(.context = new_context(secret), .listen = ANY_PORT));
  const char *to = address_of(receiver);
  assert_open_fails(TASK(.to = to), ASK_ERROR_REFUSED, "this side has none");
  ask_context *other = new_context(CONTEXT(.secret = "0123456789abcdeF", .secret_size = 16));
  assert_open_fails(TASK(.context = other, .to = to), ASK_ERROR_REFUSED, "another secret key");
  ask_task *sender = new_task(TASK(.context = new_context(secret), .to = to));
  push_one(sender, "k", 5);
  cr_assert_eq(ask_wait(sender), ASK_OK);
  assert_pulls_one(receiver, "k", 5);
}

Test(joining, nothing_listens_beyond_loopback_without_a_secret) {
  assert_open_fails(TASK(.listen = "0.0.0.0:0"), ASK_ERROR_USAGE, "ASK_KEY_FILE");
  assert_open_fails(TASK(.listen = ":0"), ASK_ERROR_USAGE, "ASK_KEY_FILE");
}

Test(joining, a_sender_reaches_only_the_address_that_it_names_in_its_own_context) {
  ask_task *receivers[] = {new_task(TASK(.listen = ANY_PORT)), new_task(TASK(.listen = ANY_PORT))};
  ask_task *both = new_task(TASK(.listen = ANY_PORT, .role = ASK_ROLE_BOTH));
  assert_open_fails(TASK(.role = ASK_ROLE_SENDER), ASK_ERROR_REFUSED, "several runs");
  for (int i = 1; i >= 0; i--) {
    ask_task *sender = new_task(TASK(.to = address_of(receivers[1 - i])));
    push_one(sender, "k", 1 - i);
    cr_assert_eq(ask_finish(sender), ASK_OK);
  }
  push_one(both, "k", 2);
  assert_pulls_one(receivers[0], "k", 0);
  assert_pulls_one(receivers[1], "k", 1);
  assert_pulls_one(both, "k", 2);
}

Test(joining, all_partitions_must_be_of_one_run) {
  const char *const runs[][2] = {{"a", "b"}, {NULL, "b"}};
  for (size_t i = 0; i < 2; i++) {
    char to[100];
    const char *first = address_of(remote_receiver(TASK(.run = runs[i][0], .partitions = 2)));
    snprintf(to, sizeof to, "%s,%s", first,
             address_of(remote_receiver(TASK(.run = runs[i][1], .partition = 1, .partitions = 2))));
    assert_open_fails(TASK(.to = to), ASK_ERROR_REFUSED, "\"b\"");
  }
}

Test(joining, a_member_of_a_shuffle_names_the_peer_that_it_cannot_reach) {
  ask_task *gone = remote_receiver(TASK());
  char to[100];
  snprintf(to, sizeof to, "%s", address_of(gone));
  close_task(gone);
  assert_open_fails(TASK(.listen = "127.0.0.2:0", .to = to, .join_timeout_ms = 300),
                    ASK_ERROR_TIMEOUT, to);
}
