/* Every way in which a call waits, and stops waiting. */
#include "api/harness.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(waiting, .fini = close_all, .timeout = 120);

static bool is_readable(int fd, int timeout_ms) {
  return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void *cancel_soon(void *task) {
  usleep(20000);
  ask_cancel(task, "the user left");
  return NULL;
}

Test(waiting, cancelling_wakes_the_caller_and_tells_the_peers) {
  ask_task *receiver =
      new_task(TASK(.context = new_context(NULL), .listen = ANY_PORT, .senders = 2));
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  cr_assert_not(is_readable(ask_task_fd(sender), 0));
  pthread_t thread;
  pthread_create(&thread, NULL, cancel_soon, receiver);
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_CANCELLED, "the user left");
  pthread_join(thread, NULL);
  cr_assert(is_readable(ask_task_fd(sender), -1));
  ASSERT_FAILS(ask_finish(sender), sender, ASK_ERROR_PEER, "the user left");
}

Test(waiting, cancelling_after_the_verdict_does_nothing) {
  ask_task *task = new_task(NULL);
  push_one(task, "k", 1);
  cr_assert_eq(ask_wait(task), ASK_OK);
  ask_cancel(task, NULL);
  assert_pulls_one(task, "k", 1);
}

Test(waiting, a_sender_that_closes_midway_fails_the_task) {
  ask_task *receiver = new_task(TASK(.context = new_context(NULL), .listen = ANY_PORT));
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  push_one(sender, "k", 1);
  close_task(sender);
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_PEER, "sender 0");
}

Test(waiting, a_named_switch_that_is_down_at_opening_is_named) {
  ask_switch *sw = new_switch(SWITCH(.listen = ANY_PORT));
  char *address = strdup(switch_info(sw).address);
  close_switch(sw);
  assert_open_fails(TASK(.context = new_context(CONTEXT(.backend = "softswitch")),
                         .switch_address = address, .timeout_ms = 200),
                    ASK_ERROR_SWITCH, address);
  free(address);
}

Test(waiting, the_deadline_ends_a_task_whose_peers_are_alive) {
  ask_task *task = new_task(TASK(.senders = 2, .deadline_ms = 500));
  ASSERT_FAILS(ask_wait(task), task, ASK_ERROR_TIMEOUT, "deadline of 0.5 s");
}

Test(waiting, a_silent_peer_is_named) {
  ask_task *receiver =
      new_task(TASK(.listen = ANY_PORT, .timeout_ms = 500, .join_timeout_ms = 30000));
  new_task(TASK(.context = new_context(CONTEXT(.no_thread = true)), .to = address_of(receiver)));
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_TIMEOUT, "lost sender 0 at 127.0.0.1");
}

Test(waiting, a_pause_holds_the_senders_and_is_no_failure) {
  ask_task *receiver =
      new_task(TASK(.context = new_context(NULL), .listen = ANY_PORT, .timeout_ms = 1000));
  ask_pause(receiver, true);
  ask_task *sender = new_task(TASK(.to = address_of(receiver), .timeout_ms = 1000,
                                   .combine = ASK_OFF, .nonblocking = true));
  struct tuples input = {0};
  tuples_draw(&input, &(struct random){1}, &(struct stream_shape){1, 1000, 40, VALUES_SMALL},
              600000);
  size_t done = 0;
  for (bool paused = true; done < input.count;) {
    ask_batch batch = tuples_slice(&input, done, input.count - done);
    int64_t taken = ask_push(sender, &batch);
    cr_assert(taken > 0 || taken == ASK_AGAIN, "%s", ask_task_error(sender));
    done += taken > 0 ? (size_t)taken : 0;
    if (taken == ASK_AGAIN && !is_readable(ask_task_fd(sender), paused && done ? 2000 : -1)) {
      cr_assert_eq(stats_of(sender).bytes_sent, 0);
      ask_pause(receiver, paused = false);
    }
    cr_assert(!paused || done < input.count, "the sender buffered without bound");
  }
  while (ask_finish(sender) == ASK_AGAIN)
    is_readable(ask_task_fd(sender), -1);
  assert_pulls_exact(receiver, &input, ASK_OP_SUM);
}

Test(waiting, one_thread_polls_both_ends_with_no_thread_of_the_library) {
  ask_context *contexts[] = {new_context(CONTEXT(.no_thread = true)),
                             new_context(CONTEXT(.no_thread = true))};
  ask_task *receiver =
      new_task(TASK(.context = contexts[0], .listen = ANY_PORT, .nonblocking = true));
  ask_task *sender = new_task(TASK(.context = contexts[1], .to = address_of(receiver),
                                   .nonblocking = true, .combine = ASK_OFF));
  struct tuples input = {0};
  tuples_draw(&input, &(struct random){2}, &mixed_keys, 300000);
  struct pollfd fds[] = {{ask_context_fd(contexts[0]), POLLIN, 0},
                         {ask_context_fd(contexts[1]), POLLIN, 0},
                         {ask_task_fd(sender), POLLIN, 0}};
  size_t done = 0, waits = 0;
  for (int64_t status = ASK_AGAIN; status != ASK_OK;) {
    ask_batch batch = tuples_slice(&input, done, input.count - done);
    status = done < input.count ? ask_push(sender, &batch) : ask_wait(sender);
    cr_assert_geq(status, ASK_AGAIN, "%s", ask_task_error(sender));
    done += status > 0 ? (size_t)status : 0;
    for (fds[2].revents = 0; status == ASK_AGAIN && !fds[2].revents; waits++) {
      poll(fds, 3, -1);
      for (size_t i = 0; i < 2; i++)
        if (fds[i].revents)
          ask_context_progress(contexts[i]);
    }
  }
  cr_assert_gt(waits, 2);
  assert_pulls_exact(receiver, &input, ASK_OP_SUM);
}

static void repeat_until_done(ask_task *task, int (*call)(ask_task *)) {
  int status, fd = ask_task_fd(task);
  for (int wakeups = 0; (status = call(task)) == ASK_AGAIN; wakeups++) {
    cr_assert_lt(wakeups, 5, "the descriptor is readable with nothing to do");
    is_readable(fd, -1);
  }
  cr_assert_eq(status, ASK_OK, "%s", ask_task_error(task));
  cr_assert_not(is_readable(fd, 0));
}

Test(waiting, the_descriptor_is_quiet_unless_a_call_is_worth_repeating) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2, .nonblocking = true));
  ask_task *sender = new_task(TASK(.to = address_of(receiver), .nonblocking = true));
  cr_assert_not(is_readable(ask_task_fd(sender), 100));
  while (ask_push(sender, &(ask_batch){sizeof(ask_batch), 1, "k", .key_width = 1}) == ASK_AGAIN)
    is_readable(ask_task_fd(sender), -1);
  cr_assert_not(is_readable(ask_task_fd(sender), 0));
  repeat_until_done(sender, ask_finish);
  cr_assert_eq(ask_wait(receiver), ASK_AGAIN);
  ask_task *last = new_task(TASK(.to = address_of(receiver)));
  cr_assert_not(is_readable(ask_task_fd(receiver), 50));
  cr_assert_eq(ask_wait(last), ASK_OK);
  cr_assert_not(is_readable(ask_task_fd(sender), 50));
  cr_assert(is_readable(ask_task_fd(receiver), -1));
  repeat_until_done(receiver, ask_wait);
}

static void *push_much_and_finish(void *task) {
  for (int64_t key = 0; key < 400000; key++)
    ask_push(task, &(ask_batch){sizeof(ask_batch), 1, &key, .key_width = sizeof key});
  ask_finish(task);
  return NULL;
}

Test(waiting, a_thread_blocks_in_a_push_while_another_polls_for_the_verdict) {
  ask_task *receiver = remote_receiver(TASK(.senders = 1));
  ask_pause(receiver, true);
  ask_task *sender = new_task(TASK(.to = address_of(receiver), .combine = ASK_OFF));
  pthread_t thread;
  pthread_create(&thread, NULL, push_much_and_finish, sender);
  cr_assert_eq(ask_test(sender), ASK_AGAIN);
  cr_assert_not(is_readable(ask_task_fd(sender), 200));
  ask_pause(receiver, false);
  repeat_until_done(sender, ask_test);
  pthread_join(thread, NULL);
  cr_assert_eq(stats_of(receiver).keys, 400000);
}

Test(waiting, a_wait_does_not_take_the_wake_up_of_a_test) {
  ask_task *task = new_task(NULL);
  cr_assert_eq(ask_test(task), ASK_AGAIN);
  cr_assert_eq(ask_wait(task), ASK_OK);
  cr_assert(is_readable(ask_task_fd(task), 0));
  repeat_until_done(task, ask_test);
}

static ask_task *sender_of_a_pulled_result(ask_task **receiver) {
  *receiver = remote_receiver(TASK(.senders = 1, .defer_verdict = true));
  ask_task *sender = new_task(TASK(.to = address_of(*receiver)));
  push_one(sender, "k", 1);
  cr_assert_eq(ask_finish(sender), ASK_OK);
  assert_pulls_one(*receiver, "k", 1);
  cr_assert_eq(ask_test(sender), ASK_AGAIN);
  cr_assert_not(is_readable(ask_task_fd(sender), 50));
  return sender;
}

Test(waiting, a_deferred_verdict_is_what_the_receiver_makes_it) {
  ask_task *receiver, *sender = sender_of_a_pulled_result(&receiver);
  cr_assert_eq(ask_confirm(receiver), ASK_OK);
  ask_cancel(receiver, "too late");
  close_task(receiver);
  cr_assert_eq(ask_wait(sender), ASK_OK);

  sender = sender_of_a_pulled_result(&receiver);
  ask_cancel(receiver, "the disk is full");
  ASSERT_FAILS(ask_wait(sender), sender, ASK_ERROR_PEER, "the disk is full");
  cr_assert_eq(ask_confirm(receiver), ASK_ERROR_CANCELLED);

  sender = sender_of_a_pulled_result(&receiver);
  close_task(receiver);
  ASSERT_FAILS(ask_wait(sender), sender, ASK_ERROR_PEER, "before it had stored the result");
}

Test(waiting, a_forked_child_leaves_its_parents_task_alone) {
  ask_task *receiver = new_task(TASK(.listen = ANY_PORT, .role = ASK_ROLE_BOTH, .senders = 2));
  const char *to = address_of(receiver);
  push_one(receiver, "k", 1);
  pid_t child = fork();
  if (child == 0) {
    bool refused =
        ask_finish(receiver) == ASK_ERROR_USAGE && strstr(ask_task_error(receiver), "fork");
    ask_task_close(receiver);
    ask_context *context;
    ask_task *own;
    ask_context_open(&context, CONTEXT(.no_thread = true));
    ask_task_open(&own, TASK(.context = context, .to = to));
    ask_push(own, &(ask_batch){sizeof(ask_batch), 1, "k", .key_width = 1});
    _exit(!refused || ask_finish(own));
  }
  int status;
  cr_assert(waitpid(child, &status, 0) == child && status == 0);
  assert_pulls_one(receiver, "k", 2);
}

Test(waiting, a_forked_child_does_not_keep_its_parents_port) {
  ask_task *receiver = new_task(TASK(.listen = ANY_PORT));
  char *address = strdup(address_of(receiver)), byte = 0;
  int ends[2];
  cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  pid_t child = fork();
  if (child == 0) {
    close(ends[0]);
    _exit(write(ends[1], &byte, 1) != 1 || read(ends[1], &byte, 1) != 0);
  }
  cr_assert_eq(read(ends[0], &byte, 1), 1);
  close_task(receiver);
  cr_assert_str_eq(address_of(new_task(TASK(.listen = address))), address);
  close(ends[0]);
  cr_assert_eq(waitpid(child, NULL, 0), child);
  free(address);
}

Test(waiting, the_wait_for_a_receiver_can_be_cancelled) {
  ask_task *sender = new_task(TASK(.role = ASK_ROLE_SENDER, .open_in_background = true));
  pthread_t thread;
  pthread_create(&thread, NULL, cancel_soon, sender);
  ASSERT_FAILS(ask_finish(sender), sender, ASK_ERROR_CANCELLED, "the user left");
  pthread_join(thread, NULL);
}

Test(waiting, a_sender_that_has_finished_cannot_take_its_tuples_back) {
  ask_task *receiver = new_task(TASK(.role = ASK_ROLE_RECEIVER, .senders = 2));
  for (uint32_t i = 0; i < 2; i++) {
    ask_task *sender = new_task(TASK(.role = ASK_ROLE_SENDER, .has_rank = true, .rank = i));
    push_one(sender, "k", 1);
    cr_assert_eq(ask_finish(sender), ASK_OK);
    ask_cancel(sender, NULL);
  }
  assert_pulls_one(receiver, "k", 2);
}

Test(waiting, pushing_keeps_a_context_without_a_thread_alive) {
  ask_task *receiver = new_task(TASK(.listen = ANY_PORT, .timeout_ms = 1000));
  ask_task *sender = new_task(TASK(.context = new_context(CONTEXT(.no_thread = true)),
                                   .to = address_of(receiver), .timeout_ms = 1000));
  for (int i = 0; i < 200; i++) {
    push_one(sender, "k", 1);
    usleep(10000);
  }
  cr_assert_eq(ask_wait(sender), ASK_OK, "%s", ask_task_error(sender));
  assert_pulls_one(receiver, "k", 200);
}

static void *push_until_refused(void *task) {
  uintptr_t pushed = 0;
  while (ask_push(task, &(ask_batch){sizeof(ask_batch), 1, "k", .key_width = 1}) == 1)
    pushed++;
  return (void *)pushed;
}

Test(waiting, a_push_that_races_a_finish_is_counted_or_refused) {
  for (int i = 0; i < 300; i++) {
    ask_task *receiver = new_task(TASK(.role = ASK_ROLE_RECEIVER, .cells = 1));
    ask_task *sender = new_task(TASK(.role = ASK_ROLE_SENDER));
    push_one(sender, "k", 1);
    pthread_t thread;
    pthread_create(&thread, NULL, push_until_refused, sender);
    usleep(100);
    ask_finish(sender);
    void *pushed;
    pthread_join(thread, &pushed);
    ASSERT_CONTAINS(ask_task_error(sender), "after the sender had finished");
    if (ask_wait(receiver) == ASK_OK)
      assert_pulls_one(receiver, "k", 1 + (int64_t)(uintptr_t)pushed);
    close_task(sender);
    close_task(receiver);
  }
}
