/* Senders that are too many, or that come again. */
#include "api/harness.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

TestSuite(identity, .fini = close_all, .timeout = 120);

#define RANK(number) .has_rank = true, .rank = (number)

static ask_task *finished_sender(const ask_task_options *options, int64_t value) {
  ask_task *sender = new_task(options);
  push_one(sender, "x", value);
  cr_assert_eq(ask_finish(sender), ASK_OK, "%s", ask_task_error(sender));
  return sender;
}

/* A process that sends `x 1`, and stops itself while it awaits the verdict. */
static pid_t stopped_sender(ask_task_options *options) {
  pid_t child = fork();
  if (child == 0) {
    ask_task *task;
    ask_context_open(&options->context, CONTEXT(.no_thread = true));
    ask_task_open(&task, options);
    ask_push(task, &(ask_batch){sizeof(ask_batch), 1, "x", .key_width = 1});
    _exit(ask_finish(task) || raise(SIGSTOP));
  }
  int status;
  cr_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  return child;
}

static void kill_and_reap(pid_t child) {
  kill(child, SIGKILL);
  cr_assert_eq(waitpid(child, NULL, 0), child);
}

/* Whether it is turned away depends on what the receiver has noticed by then. */
static void try_to_send(const ask_task_options *options) {
  ask_task *task;
  ask_task_open(&task, options);
  ask_push(task, &(ask_batch){sizeof(ask_batch), 1, "x", .key_width = 1});
  ask_finish(task);
  ask_task_close(task);
}

Test(identity, a_killed_sender_without_a_rank_cannot_count_twice) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  kill_and_reap(stopped_sender(TASK(.to = address_of(receiver))));
  try_to_send(TASK(.to = address_of(receiver), .join_timeout_ms = 1000));
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
}

Test(identity, nor_can_one_that_is_back_before_it_is_missed) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  pid_t silent = stopped_sender(TASK(.to = address_of(receiver)));
  ask_task *again = finished_sender(TASK(.to = address_of(receiver)), 1);
  usleep(100000);
  cr_assert_eq(ask_test(receiver), ASK_AGAIN);
  kill_and_reap(silent);
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
  ASSERT_FAILS(ask_wait(again), again, ASK_ERROR_REFUSED, "--rank");
}

Test(identity, nor_can_one_that_gave_up_waiting) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  ask_cancel(finished_sender(TASK(.to = address_of(receiver)), 1), "too slow");
  assert_open_fails(TASK(.to = address_of(receiver)), ASK_ERROR_REFUSED, "--rank");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
}

Test(identity, nor_can_one_in_the_receivers_own_context) {
  ask_task *receiver = new_task(TASK(.role = ASK_ROLE_RECEIVER, .senders = 2));
  ask_cancel(finished_sender(TASK(.role = ASK_ROLE_SENDER), 1), "too slow");
  assert_open_fails(TASK(.role = ASK_ROLE_SENDER), ASK_ERROR_REFUSED, "--rank");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
}

Test(identity, nor_can_one_that_has_a_rank_only_one_of_the_two_times) {
  for (int first_has_rank = 0; first_has_rank < 2; first_has_rank++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 2));
    const char *to = address_of(receiver);
    ask_cancel(finished_sender(TASK(.to = to, .has_rank = first_has_rank), 1), NULL);
    assert_open_fails(first_has_rank ? TASK(.to = to) : TASK(.to = to, RANK(1)), ASK_ERROR_REFUSED,
                      "may have come twice");
    ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
  }
}

Test(identity, a_killed_sender_with_a_rank_comes_again_and_adds_nothing) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  const char *to = address_of(receiver);
  kill_and_reap(stopped_sender(TASK(.to = to, RANK(0))));
  ask_task *again = finished_sender(TASK(.to = to, RANK(0)), 1);
  finished_sender(TASK(.to = to, RANK(1)), 100);
  assert_pulls_one(receiver, "x", 101);
  cr_assert_eq(ask_wait(again), ASK_OK);
  cr_assert_eq(stats_of(again).bytes_sent, 0);
}

Test(identity, a_rank_that_comes_late_to_its_named_run_gets_the_verdict) {
  ask_task *receiver = remote_receiver(TASK(.senders = 1, .run = "7"));
  const char *to = address_of(receiver);
  close_task(finished_sender(TASK(.to = to, .run = "7", RANK(0)), 1));
  cr_assert_eq(ask_wait(receiver), ASK_OK);
  cr_assert_eq(ask_wait(finished_sender(TASK(.to = to, .run = "7", RANK(0)), 1)), ASK_OK);
  ask_task *other = new_task(TASK(.to = to, .run = "7", RANK(0)));
  ASSERT_FAILS(ask_wait(other), other, ASK_ERROR_REFUSED, "different tuples");
  assert_pulls_one(receiver, "x", 1);
}

Test(identity, a_repeat_is_known_whatever_its_combiner_did) {
  for (ask_op op = ASK_OP_SUM; op <= ASK_OP_MAX; op++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 2, .op = op));
    const char *to = address_of(receiver);
    struct tuples input = {0}, copy = {0};
    ask_task *first = new_task(TASK(.to = to, RANK(0)));
    ask_task *again = new_task(TASK(.to = to, RANK(0), .combine = ASK_OFF));
    push_drawn(first, &input, 1, &mixed_keys, 3000);
    push_drawn(again, &copy, 1, &mixed_keys, 3000);
    cr_assert(!ask_finish(again) && !ask_finish(first));
    cr_assert_eq(ask_wait(new_task(TASK(.to = to, RANK(1)))), ASK_OK);
    assert_pulls_exact(receiver, &input, op);
    tuples_free(&copy);
  }
}

Test(identity, a_rank_that_comes_twice_with_other_tuples_fails_the_task) {
  for (ask_op op = ASK_OP_SUM; op <= ASK_OP_MAX; op++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 2, .op = op));
    ask_task *twins[2];
    for (int i = 0; i < 2; i++) {
      twins[i] = new_task(TASK(.to = address_of(receiver), RANK(0)));
      push_one(twins[i], "x", 2 - i);
      push_one(twins[i], i && op <= ASK_OP_COUNT ? "y" : "x", 2 + i);
    }
    cr_assert_eq(ask_finish(twins[0]), ASK_OK);
    ASSERT_FAILS(ask_finish(twins[1]), twins[1], ASK_ERROR_REFUSED, "rank 0 came twice");
    ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "rank 0 came twice");
  }
}

Test(identity, the_result_waits_until_a_repeat_has_been_compared) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  finished_sender(TASK(.to = address_of(receiver), RANK(0)), 1);
  ask_task *other_job = new_task(TASK(.to = address_of(receiver), RANK(0)));
  finished_sender(TASK(.to = address_of(receiver), RANK(1)), 100);
  cr_assert_eq(ask_test(receiver), ASK_AGAIN);
  poll(&(struct pollfd){.fd = ask_task_fd(receiver), .events = POLLIN}, 1, 200);
  ASSERT_FAILS(ask_finish(other_job), other_job, ASK_ERROR_REFUSED, "came twice");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "came twice");
}

Test(identity, senders_of_the_same_tuples_count_side_by_side_or_in_turn) {
  ask_task *receiver = remote_receiver(TASK(.senders = 5));
  for (int i = 0; i < 5; i++) {
    ask_context *own = new_context(NULL);
    ask_task *sender = finished_sender(TASK(.context = own, .to = address_of(receiver)), 1);
    if (i % 2)
      close_task(sender);
  }
  assert_pulls_one(receiver, "x", 5);
}

Test(identity, a_surplus_sender_fails_the_task) {
  const ask_task_options *surplus[] = {TASK(), TASK(RANK(2))};
  for (size_t i = 0; i < 2; i++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 2));
    ask_task_options options = *surplus[i];
    options.to = address_of(receiver);
    finished_sender(TASK(.to = options.to), 1);
    new_task(TASK(.to = options.to));
    assert_open_fails(&options, ASK_ERROR_REFUSED, "--senders");
    ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--senders");
  }
}

Test(identity, without_a_count_the_result_waits_for_a_second_sender) {
  ask_task *receiver = remote_receiver(TASK());
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  finished_sender(TASK(.to = address_of(receiver)), 1);
  assert_pulls_one(receiver, "x", 1);
  clock_gettime(CLOCK_MONOTONIC, &end);
  cr_assert_geq((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec, 250000000);
}

Test(identity, an_assigned_rank_cannot_be_claimed) {
  ask_task *receiver = remote_receiver(TASK(.senders = 3));
  ask_task_info info = {.size = sizeof info};
  new_task(TASK(.to = address_of(receiver), RANK(0)));
  ask_task_describe(new_task(TASK(.to = address_of(receiver))), &info);
  cr_assert(info.rank == 1 && info.senders == 3 && info.op == ASK_OP_SUM);
  assert_open_fails(TASK(.to = address_of(receiver), RANK(1)), ASK_ERROR_REFUSED, "two senders");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_REFUSED, "--rank");
}

Test(identity, a_sender_is_not_shown_anothers_key) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2, .run = "7"));
  ask_task *innocent = finished_sender(TASK(.to = address_of(receiver)), 1);
  ask_task *guilty = new_task(TASK(.to = address_of(receiver)));
  push_one(guilty, "secret", INT64_MAX);
  push_one(guilty, "secret", 1);
  ask_finish(guilty);
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_OVERFLOW, "secret");
  ASSERT_FAILS(ask_wait(innocent), innocent, ASK_ERROR_OVERFLOW, "does not fit int64");
  cr_assert_null(strstr(ask_task_error(innocent), "secret"));
  assert_open_fails(TASK(.to = address_of(receiver), .run = "7"), ASK_ERROR_PEER, "names the key");
}

Test(identity, the_variable_gives_the_run_id) {
  setenv("ASK_RUN", "monday", 1);
  const char *to = address_of(remote_receiver(TASK()));
  assert_open_fails(TASK(.to = to, .run = "sunday"), ASK_ERROR_REFUSED, "has \"monday\"");
  setenv("ASK_RUN", "tuesday", 1);
  assert_open_fails(TASK(.to = to), ASK_ERROR_REFUSED, "the sender has \"tuesday\"");
}
