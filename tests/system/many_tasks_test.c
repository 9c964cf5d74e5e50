#include "api/harness.h"
#include "system/daemon.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(many_tasks, .fini = close_all, .timeout = 600);

enum { ROUNDS = 10, TASKS_A_ROUND = 1000, WARM_UP_TASKS = 500, TASKS_A_CONNECTION = 10 };
enum { REUSES = 1000 };
/* A record burst pages in more of the daemon's fixed buffers, in a few rounds. A leak shows in
 * most: the smallest allocation, lost in each task, is 31 KiB a round. */
enum { FIXED_BUFFERS_KIB = 1024, LEAST_LEAK_KIB = 24 };

static const struct stream_shape few_keys = {1, 50, 24, VALUES_SMALL};

/* Every seventh is abandoned with rows in the cells, and every hundredth has a full-size lease. */
static void run_one_task(ask_context *context, const struct daemon *daemon, unsigned number) {
  ask_op op = (ask_op)(ASK_OP_SUM + number % 4);
  ask_task *task = new_task(TASK(.context = context, .switch_address = daemon->address, .op = op,
                                 .cells = number % 100 ? 64 : 65536, .combine = ASK_OFF));
  struct tuples input = {0};
  push_drawn(task, &input, number, &few_keys, 200);
  if (number % 7 == 0) {
    tuples_free(&input);
  } else {
    assert_pulls_exact(task, &input, op);
    cr_assert_gt(stats_of(task).cells_drained, 0);
  }
  close_task(task);
}

static void run_tasks(const struct daemon *daemon, unsigned count) {
  for (unsigned number = 0; number < count;) {
    ask_context *context = new_context(CONTEXT(.backend = "softswitch"));
    for (unsigned i = 0; i < TASKS_A_CONNECTION; i++)
      run_one_task(context, daemon, number++);
    close_all();
  }
}

/* The daemon hears of the last connection's end a little later. */
static void assert_descriptors_return_to(const struct daemon *daemon, size_t expected) {
  for (int tries = 0; tries < 500 && daemon_descriptors(daemon) != expected; tries++)
    usleep(10000);
  cr_assert_eq(daemon_descriptors(daemon), expected);
}

Test(many_tasks, ten_thousand_leave_the_daemon_as_it_was) {
  struct daemon daemon;
  daemon_start(&daemon);
  size_t descriptors = daemon_descriptors(&daemon), cold = daemon_resident_kib(&daemon);
  run_tasks(&daemon, WARM_UP_TASKS); /* Its code and buffers are paged in when first used. */
  assert_descriptors_return_to(&daemon, descriptors);
  size_t warm = daemon_resident_kib(&daemon), last = warm, rounds_that_grew = 0;
  printf("%zu descriptors; resident KiB: %zu cold, %zu warm, then", descriptors, cold, warm);
  for (unsigned round = 0; round < ROUNDS; round++) {
    run_tasks(&daemon, TASKS_A_ROUND);
    assert_descriptors_return_to(&daemon, descriptors);
    size_t resident = daemon_resident_kib(&daemon);
    rounds_that_grew += resident >= last + LEAST_LEAK_KIB;
    last = resident;
    printf(" %zu", resident);
  }
  printf("\n");
  daemon_stop(&daemon);
  const char *sanitizers = getenv("ASK_SANITIZE");
  if (sanitizers && *sanitizers)
    cr_skip_test("sanitizers hold on to freed memory, so only the descriptors were compared");
  cr_assert_leq(rounds_that_grew, ROUNDS / 2);
  cr_assert_leq(last, warm + FIXED_BUFFERS_KIB);
}

/* Every fifth run is abandoned with frames on their way, which the next must not count. */
Test(many_tasks, a_name_used_again_at_once_has_only_its_own_data) {
  struct daemon daemon;
  daemon_start(&daemon);
  ask_context *receiving = new_context(CONTEXT(.backend = "softswitch"));
  ask_context *sending[] = {new_context(NULL), new_context(NULL)};
  /* No other socket takes a port of this address between two runs. */
  char address[64] = "127.0.77.1:0";
  for (unsigned run = 0; run < REUSES; run++) {
    ask_task *receiver =
        new_task(TASK(.context = receiving, .name = "daily", .listen = address, .senders = 2,
                      .cells = 64, .switch_address = run % 3 ? daemon.address : ""));
    snprintf(address, sizeof address, "%s", address_of(receiver));
    ask_task *senders[2];
    struct tuples input = {0};
    bool is_abandoned = run % 5 == 0;
    for (unsigned rank = 0; rank < 2; rank++) {
      senders[rank] = new_task(
          TASK(.context = sending[rank], .name = "daily", .to = address, .combine = ASK_OFF));
      push_drawn(senders[rank], &input, 2 * run + rank, &few_keys, is_abandoned ? 20000 : 500);
    }
    if (is_abandoned) {
      tuples_free(&input);
    } else {
      cr_assert(!ask_finish(senders[0]) && !ask_finish(senders[1]));
      assert_pulls_exact(receiver, &input, ASK_OP_SUM);
    }
    close_task(receiver);
    close_task(senders[0]);
    close_task(senders[1]);
  }
  close_all();
  daemon_stop(&daemon);
}
