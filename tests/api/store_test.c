/* Several values for a key, several threads for a receiver, and the memory that they take. */
#include "api/harness.h"

#include <poll.h>
#include <stdlib.h>

TestSuite(store, .fini = close_all, .timeout = 60);

enum { COLUMNS = 4 };
static const ask_op ops[COLUMNS] = {ASK_OP_MAX, ASK_OP_COUNT, ASK_OP_SUM, ASK_OP_MIN};

static void push_columns(ask_task *sender, const struct tuples *input) {
  int64_t *values = malloc(input->count * COLUMNS * sizeof *values);
  for (size_t i = 0; i < input->count * COLUMNS; i++)
    values[i] = input->values[i / COLUMNS];
  ask_batch batch = tuples_batch(input);
  batch.values = values;
  cr_assert_eq(ask_push(sender, &batch), (int64_t)input->count, "%s", ask_task_error(sender));
  cr_assert_eq(ask_finish(sender), ASK_OK, "%s", ask_task_error(sender));
  free(values);
}

static void assert_columns_exact(ask_task *receiver, const struct tuples *input) {
  for (size_t column = 0; column < COLUMNS; column++, ask_rewind(receiver)) {
    struct tuples result = {0};
    for (ask_batch batch = {.size = sizeof batch}; ask_pull(receiver, &batch) > 0;)
      for (size_t i = 0; i < batch.count; i++)
        tuples_add(&result, (const char *)batch.keys + batch.offsets[i],
                   batch.offsets[i + 1] - batch.offsets[i], batch.values[i * COLUMNS + column]);
    const char *difference = oracle_check(&result, input, ops[column]);
    cr_assert_null(difference, "column %zu: %s %s", column, difference, ask_task_error(receiver));
    tuples_free(&result);
  }
}

Test(store, each_column_has_its_own_operator_on_every_carrier) {
  struct tuples input = {0};
  tuples_draw(&input, &(struct random){1}, &(struct stream_shape){1, 30000, 40, VALUES_EDGES},
              100000);
  for (uint32_t threads = 1; threads <= 5; threads += 2) {
    ask_task *local = new_task(TASK(.columns = COLUMNS, .column_ops = ops, .threads = threads));
    push_columns(local, &input);
    assert_columns_exact(local, &input);
    ask_task *receiver = remote_receiver(
        TASK(.columns = COLUMNS, .column_ops = ops, .threads = threads, .senders = 1));
    push_columns(
        new_task(TASK(.to = address_of(receiver), .columns = COLUMNS, .combiner_memory = 200000)),
        &input);
    assert_columns_exact(receiver, &input);
  }
  tuples_free(&input);
}

Test(store, senders_with_other_columns_are_told_where) {
  ask_task *receiver = remote_receiver(TASK(.columns = COLUMNS, .column_ops = ops));
  assert_open_fails(TASK(.to = address_of(receiver)), ASK_ERROR_REFUSED,
                    "columns: the sender has 1, and the receiver has 4");
  assert_open_fails(TASK(.to = address_of(receiver), .columns = COLUMNS, .op = ASK_OP_MAX),
                    ASK_ERROR_REFUSED,
                    "operator of column 1: the sender has max, and the receiver has count");
  assert_open_fails(TASK(.column_ops = ops, .op = ASK_OP_SUM), ASK_ERROR_USAGE, "column_ops");
}

enum { KEYS = 400000 };

static ask_batch distinct_keys(void) {
  static uint64_t keys[KEYS];
  for (uint64_t i = 0; i < KEYS; i++)
    keys[i] = i;
  return (ask_batch){.size = sizeof(ask_batch), .count = KEYS, .keys = keys, .key_width = 8};
}

static int count_within(const char *backend, uint64_t limit, uint64_t *memory) {
  ask_task *task = new_task(TASK(.context = new_context(CONTEXT(.backend = backend)),
                                 .memory_limit = limit, .threads = 2));
  ask_batch batch = distinct_keys();
  ask_push(task, &batch);
  int status = ask_wait(task);
  *memory = stats_of(task).memory;
  close_task(task);
  return status;
}

Test(store, the_memory_that_a_task_reports_is_a_limit_that_it_passes) {
  const char *const backends[] = {"none", "softswitch"};
  for (size_t i = 0; i < 2; i++) {
    uint64_t reported, again;
    cr_assert_eq(count_within(backends[i], 0, &reported), ASK_OK);
    cr_assert_eq(count_within(backends[i], reported + reported / 100, &again), ASK_OK);
    cr_assert_eq(count_within(backends[i], KEYS * 22, &again), ASK_ERROR_MEMORY);
    cr_assert_leq(again, KEYS * 30);
  }
}

Test(store, a_non_blocking_push_takes_a_little_and_asks_to_be_repeated) {
  for (int no_thread = 0; no_thread < 2; no_thread++) {
    ask_context *context = new_context(CONTEXT(.backend = "none", .no_thread = no_thread));
    ask_task *task = new_task(TASK(.context = context, .nonblocking = true));
    struct pollfd ready[] = {{ask_task_fd(task), POLLIN, 0},
                             {no_thread ? ask_context_fd(context) : -1, POLLIN, 0}};
    ask_batch batch = distinct_keys();
    for (int64_t status = ASK_AGAIN; batch.count || status == ASK_AGAIN;) {
      status = batch.count ? ask_push(task, &batch) : ask_wait(task);
      cr_assert(status >= ASK_AGAIN && status <= 16384, "%s", ask_task_error(task));
      batch.count -= status > 0 ? (size_t)status : 0;
      batch.keys = (const uint64_t *)batch.keys + (status > 0 ? status : 0);
      bool goes_on = batch.count || status == ASK_AGAIN;
      cr_assert(!goes_on || poll(ready, 2, 20000) > 0);
      if (no_thread)
        ask_context_progress(context);
      status = status > 0 ? ASK_AGAIN : status;
    }
    cr_assert_eq(stats_of(task).keys, KEYS);
  }
}
