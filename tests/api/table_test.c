/* The C calls for tables. tests/python checks their arithmetic against independent oracles. */
#include "api/harness.h"

#include <ask/table.h>
#include <errno.h>
#include <fenv.h>
#include <pthread.h>

TestSuite(table, .fini = close_all, .timeout = 120);

static int64_t push(ask_task *task, size_t count, const ask_column *columns, size_t column_count) {
  return ask_push_rows(task, &(ask_rows){sizeof(ask_rows), columns, column_count, .count = count});
}

#define PUSH(task, count, ...)                                                                     \
  push(task, count, (ask_column[]){__VA_ARGS__},                                                   \
       sizeof((ask_column[]){__VA_ARGS__}) / sizeof(ask_column))
#define COLUMN(name, format, type, ...)                                                            \
  {                                                                                                \
    name, format, .values = (type[]) {                                                             \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
#define STRINGS(name, ...) COLUMN(name, ASK_FORMAT_C_STRING, const char *, __VA_ARGS__)
#define INTEGERS(name, ...) COLUMN(name, ASK_FORMAT_INT64, int64_t, __VA_ARGS__)
#define DOUBLES(name, ...) COLUMN(name, ASK_FORMAT_DOUBLE, double, __VA_ARGS__)
#define AS_TEXT(...) TASK(.value_type = ASK_VALUE_TEXT, __VA_ARGS__)

static int compare_lines(const void *one, const void *other) {
  return strcmp(one, other);
}

/* Sorted rows, each with | after its cells. */
static void assert_rows(ask_task *task, const char *expected) {
  char lines[8][256] = {""}, text[sizeof lines] = "";
  ask_rows rows = {.size = sizeof rows};
  int64_t count = ask_pull_rows(task, &rows);
  cr_assert(count >= 0 && count <= 8, "%s", ask_task_error(task));
  for (int64_t row = 0; row < count; row++) {
    char *end = lines[row];
    for (const ask_column *each = rows.columns; each < rows.columns + rows.column_count; each++) {
      bool is_null = each->validity && !(each->validity[0] >> row & 1);
      end = mempcpy(end, (const char *)each->values + each->offsets[row],
                    (size_t)(each->offsets[row + 1] - each->offsets[row]));
      end = stpcpy(end, is_null ? "null|" : "|");
    }
  }
  qsort(lines, (size_t)count, sizeof *lines, compare_lines);
  char *end = text;
  for (int64_t row = 0; row < count; row++)
    end = stpcpy(stpcpy(end, row ? " " : ""), lines[row]);
  cr_assert_str_eq(text, expected);
}

Test(table, takes_plain_arrays_by_name_or_by_place) {
  ask_task *task = new_task(AS_TEXT(.keys = "who", .aggregates = "sum:cents, count, min:note"));
  cr_assert_eq(PUSH(task, 3, STRINGS("note", "x", NULL, "y"), INTEGERS("unused", 0, 0, 0),
                    STRINGS("who", "a", NULL, "a"),
                    COLUMN("cents", ASK_FORMAT_DECIMAL(2), int64_t, 1250, 1, 75)),
               3);
  cr_assert_eq(PUSH(task, 2, STRINGS(NULL, "\xff", ""),
                    COLUMN(NULL, ASK_FORMAT_INT32, int32_t, 7, 8), STRINGS(NULL, "", "z")),
               2);
  assert_rows(task, "a|13.25|2|x| null|0.01|1|null| |8|1|z| \xff|7|1||");
}

Test(table, wide_sums_hold_what_int64_cannot) {
  ask_task *task = new_task(TASK(.value_type = ASK_VALUE_WIDE_SUMS, .aggregates = "sum:n,max:n"));
  cr_assert_eq(PUSH(task, 3, INTEGERS("n", INT64_MAX, INT64_MAX, 5)), 3);
  ask_rows rows = {.size = sizeof rows};
  cr_assert_eq(ask_pull_rows(task, &rows), 1, "%s", ask_task_error(task));
  cr_assert_str_eq(rows.columns[0].format, "d:38,0");
  cr_assert_arr_eq(rows.columns[0].values, ((uint64_t[]){3, 1}), 16);
  cr_assert_str_eq(rows.columns[1].format, ASK_FORMAT_INT64);
}

Test(table, a_cursor_tells_each_rows_partition) {
  ask_task *task = new_task(TASK(.keys = "who", .aggregates = "count"));
  cr_assert_eq(PUSH(task, 4, STRINGS("who", "", "a", "b", "one that is longer than 16 bytes")), 4);
  ask_cursor *cursor;
  cr_assert_eq(ask_cursor_open(&cursor, task, 0, UINT64_MAX), ASK_OK);
  cr_assert_eq(ask_cursor_partition(cursor, 0), ASK_ERROR_USAGE);
  cr_assert_eq(ask_cursor_partition(cursor, 1000), ASK_OK);
  ask_rows rows = {.size = sizeof rows};
  cr_assert_eq(ask_cursor_next_rows(cursor, &rows), 4);
  cr_assert_eq(rows.column_count, 3);
  const int32_t *offsets = rows.columns[0].offsets;
  for (size_t i = 0; i < 4; i++)
    cr_assert_eq(((const uint32_t *)rows.columns[2].values)[i],
                 ask_partition_of((const char *)rows.columns[0].values + offsets[i],
                                  (size_t)(offsets[i + 1] - offsets[i]), 1000));
  ask_cursor_close(cursor);
}

Test(table, lists_its_columns) {
  ask_task *task =
      new_task(TASK(.keys = "\"a, \"\"b\"\"\"", .aggregates = "n=count,MEAN:Price, net"));
  ask_column_info info[3] = {
      {.size = sizeof *info}, {.size = sizeof *info}, {.size = sizeof *info}};
  for (size_t i = 0; i < 4; i++)
    cr_assert_eq(ask_task_column(task, i, &info[i % 3]), i < 3);
  cr_assert(strcmp(info[0].name, "a, \"b\"") == 0 && !info[0].function);
  cr_assert(strcmp(info[1].name, "n") == 0 && strcmp(info[1].function, "count") == 0 &&
            !info[1].source);
  cr_assert(strcmp(info[2].name, "mean_Price, net") == 0 &&
            strcmp(info[2].source, "Price, net") == 0);
}

Test(table, with_no_key_has_one_row_in_one_partition) {
  ask_task *parts[3];
  for (uint32_t i = 0; i < 3; i++)
    parts[i] = new_task(AS_TEXT(.name = "t", .role = ASK_ROLE_RECEIVER, .partition = i,
                                .partitions = 3, .senders = 1, .aggregates = "count,sum:x"));
  cr_assert_eq(ask_finish(new_task(TASK(.name = "t", .role = ASK_ROLE_SENDER, .partitions = 3,
                                        .aggregates = "count,sum:x"))),
               ASK_OK);
  for (uint32_t i = 0; i < 3; i++)
    assert_rows(parts[i], i == ask_partition_of("", 0, 3) ? "0|null|" : "");
}

Test(table, rounds_to_nearest_whatever_mode_the_program_is_in) {
  ask_task *task = new_task(AS_TEXT(.aggregates = "sum:x,mean:x"));
  cr_assert_eq(PUSH(task, 3, DOUBLES("x", 0x1p53, 1, 0x1p-900)), 3);
  fesetround(FE_DOWNWARD);
  ask_rows rows = {.size = sizeof rows};
  cr_assert_eq(ask_pull_rows(task, &rows), 1);
  cr_assert_eq(memcmp(rows.columns[0].values, "9007199254740994", 16), 0);
}

Test(table, refuses_what_it_cannot_compute) {
  assert_open_fails(TASK(.aggregates = "median:x"), ASK_ERROR_USAGE, "\"median\" is no aggregate");
  assert_open_fails(TASK(.keys = "a,,b"), ASK_ERROR_USAGE, "empty name");
  assert_open_fails(TASK(.keys = "\"a"), ASK_ERROR_USAGE, "quote");
  assert_open_fails(TASK(.keys = "a", .op = ASK_OP_MIN), ASK_ERROR_USAGE, "do not go with op");
  assert_open_fails(TASK(.spill_dir = "/no/such"), ASK_ERROR_SYSTEM, "cannot spill to /no/such");
  ask_task *task = new_task(TASK(.aggregates = "sum:x"));
  ASSERT_FAILS(PUSH(task, 1, STRINGS("x", "1")), task, ASK_ERROR_USAGE, "strings in column \"x\"");
  task = new_task(TASK(.aggregates = "sum:x"));
  ASSERT_FAILS(PUSH(task, 1, INTEGERS("y", 1)), task, ASK_ERROR_USAGE, "lacks column \"x\"");
  task = new_task(TASK(.aggregates = "sum:x"));
  PUSH(task, 1, INTEGERS("x", 1));
  ASSERT_FAILS(PUSH(task, 1, DOUBLES("x", 1)), task, ASK_ERROR_USAGE,
               "floats in column \"x\", and an earlier one had integers");
  task = new_task(TASK(.aggregates = "sum:x"));
  ASSERT_FAILS(ask_pull(task, &(ask_batch){.size = sizeof(ask_batch)}), task, ASK_ERROR_USAGE,
               "ask_pull_rows()");
  task = new_task(TASK(.keys = "k,day", .aggregates = "total=sum:x"));
  PUSH(task, 2, STRINGS("k", "a", "a"), COLUMN("day", ASK_FORMAT_DATE, int32_t, 1, 1),
       INTEGERS("x", INT64_MAX, 1));
  ASSERT_FAILS(ask_wait(task), task, ASK_ERROR_OVERFLOW,
               "the total of key \"a, 1970-01-02\" does not fit int64");
}

Test(table, tells_peers_where_they_differ) {
  ask_task *receiver =
      remote_receiver(TASK(.senders = 2, .keys = "k", .aggregates = "count,sum:x"));
  const char *to = address_of(receiver);
  assert_open_fails(TASK(.to = to, .keys = "k", .aggregates = "count,mean:x"), ASK_ERROR_REFUSED,
                    "column 3 of the result: the sender has mean:x, and the receiver has sum:x");
  assert_open_fails(TASK(.to = to, .keys = "k", .aggregates = "count"), ASK_ERROR_REFUSED,
                    "the sender has none");
  assert_open_fails(TASK(.to = to), ASK_ERROR_REFUSED,
                    "the receiver names its keys and aggregates");
  ask_task *first = new_task(TASK(.to = to, .keys = "k", .aggregates = "count,sum:x"));
  PUSH(first, 1, STRINGS("k", "a"), INTEGERS("x", 1));
  cr_assert_eq(ask_finish(first), ASK_OK);
  ask_task *second = new_task(TASK(.to = to, .keys = "k", .aggregates = "n=count,sum:x"));
  PUSH(second, 1, INTEGERS("k", 1), INTEGERS("x", 1));
  ASSERT_FAILS(ask_wait(second), second, ASK_ERROR_REFUSED,
               "sender 1 has integers in column \"k\", where the task has strings");
}

Test(table, counts_a_rank_once_if_its_rows_are_the_same) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2, .aggregates = "sum:x"));
  const double rows[][2] = {{1e30, 0.5}, {0.5, 1e30}, {1e30, 0.25}};
  for (size_t i = 0; i < 3; i++) {
    ask_task *sender = new_task(TASK(.to = address_of(receiver), .has_rank = true,
                                     .combine = i ? ASK_ON : ASK_OFF, .aggregates = "sum:x"));
    PUSH(sender, 2, {"x", ASK_FORMAT_DOUBLE, .values = rows[i]});
    cr_assert_eq(ask_finish(sender), i < 2 ? ASK_OK : ASK_ERROR_REFUSED, "%s",
                 ask_task_error(sender));
    close_task(sender);
  }
}

Test(table, a_plain_task_mixes_tuples_and_rows) {
  for (int tenths = 5; tenths <= 6; tenths++) {
    ask_task *task = new_task(NULL);
    push_one(task, "a", 2);
    PUSH(task, 2, STRINGS(NULL, "a", "a"), COLUMN(NULL, ASK_FORMAT_DECIMAL(1), int64_t, 5, tenths));
    if (tenths == 5)
      assert_pulls_one(task, "a", 3);
    else
      ASSERT_FAILS(ask_wait(task), task, ASK_ERROR_OVERFLOW, "some values have decimal places");
  }
}

Test(table, a_push_that_does_not_block_goes_on_where_it_stopped) {
  enum { ROWS = 100000 };
  static int64_t numbers[ROWS];
  for (int64_t i = 0; i < ROWS; i++)
    numbers[i] = i;
  ask_task *task = new_task(AS_TEXT(.nonblocking = true, .aggregates = "sum:x,max:x"));
  ask_rows rows = {sizeof rows, &(ask_column){"x", ASK_FORMAT_INT64, .values = numbers}, 1, ROWS,
                   .first = 0};
  while (rows.count) {
    int64_t taken = ask_push_rows(task, &rows);
    cr_assert(taken == ASK_AGAIN || (taken > 0 && taken < ROWS));
    rows.first += taken > 0 ? (size_t)taken : 0;
    rows.count = ROWS - rows.first;
  }
  while (ask_wait(task) == ASK_AGAIN)
    continue;
  assert_rows(task, "4999950000|99999|");
}

struct relay {
  ask_task *into;
  struct ArrowArrayStream stream;
};

static void *push_stream(void *shared) {
  struct relay *relay = shared;
  return ask_push_stream(relay->into, &relay->stream) ? shared : NULL;
}

static int fail_to_get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
  (void)stream;
  (void)batch;
  return EIO;
}

Test(table, one_result_streams_into_the_next_task_on_several_threads) {
  enum { KEYS = 600000, THREADS = 3 };
  static int32_t keys[KEYS], days[KEYS];
  for (int32_t i = 0; i < KEYS; i++)
    days[i] = (keys[i] = i) % 2;
  ask_task *first = new_task(TASK(.keys = "k", .aggregates = "day=max:day"));
  PUSH(first, KEYS, {"k", ASK_FORMAT_INT32, .values = keys},
       {"day", ASK_FORMAT_DATE, .values = days});
  struct relay relay = {.into = new_task(AS_TEXT(.keys = "day", .aggregates = "count,mean:k"))};
  cr_assert_eq(ask_pull_stream(first, 0, UINT64_MAX, &relay.stream), ASK_OK);
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, push_stream, &relay);
  for (size_t i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  assert_rows(relay.into, "1970-01-01|300000|299999.0| 1970-01-02|300000|300000.0|");

  ask_task *last = new_task(TASK(.keys = "day"));
  relay.stream.get_next = fail_to_get_next;
  ASSERT_FAILS(ask_push_stream(last, &relay.stream), last, ASK_ERROR_SYSTEM,
               "the stream of batches failed");
  relay.stream.release(&relay.stream);
}
