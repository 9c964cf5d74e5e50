/* Windows and checkpoints, through the public calls. The simulator has the faults. */
#include "api/harness.h"

#include <ask/window.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LONG_AGO INT64_C(1000000000000)
#define PROGRESS(...) (&(ask_progress){.size = sizeof(ask_progress), __VA_ARGS__})

static char state_dir[] = "/tmp/ask-state-XXXXXX", state_file[256];

static void make_state_dir(void) {
  cr_assert_not_null(mkdtemp(state_dir));
  setenv("ASK_STATE_DIR", state_dir, 1);
}

static bool find_state_file(void) {
  glob_t found;
  snprintf(state_file, sizeof state_file, "%s/*.state", state_dir);
  bool is_there = glob(state_file, 0, NULL, &found) == 0;
  if (is_there)
    snprintf(state_file, sizeof state_file, "%s", found.gl_pathv[0]);
  globfree(&found);
  return is_there;
}

static void clean_up(void) {
  close_all();
  while (find_state_file())
    unlink(state_file);
  rmdir(state_dir);
}

TestSuite(windows, .init = make_state_dir, .fini = clean_up, .timeout = 60);

static void push_at(ask_task *task, const char *key, int64_t value, int64_t time) {
  ask_batch batch = {sizeof batch, 1, key, .key_width = strlen(key), .values = &value, &time};
  cr_assert_eq(ask_push(task, &batch), 1, "%s", ask_task_error(task));
}

static ask_window assert_window(ask_task *task, int64_t start, const char *key, int64_t value) {
  ask_window window = {.size = sizeof window};
  cr_assert_eq(ask_next_window(task, &window), 1, "%s", ask_task_error(task));
  cr_assert_eq(window.start_ms, start);
  cr_assert_eq(window.rows, 1);
  assert_pulls_one(task, key, value);
  return window;
}

static void assert_no_more(ask_task *task) {
  ask_window window = {.size = sizeof window};
  cr_assert_eq(ask_next_window(task, &window), 0, "%s", ask_task_error(task));
}

static void finish(ask_task *task) {
  cr_assert_eq(ask_wait(task), ASK_OK, "%s", ask_task_error(task));
}

static void mark(ask_task *task, const char *position, ask_pace pace) {
  cr_assert_geq(ask_checkpoint(task, PROGRESS(position, strlen(position), .pace = pace)), 0);
}

/* Returns once the receiver has counted the position. */
static void await_checkpoint(ask_task *receiver, ask_task *sender, const char *position) {
  uint64_t pushed = stats_of(sender).tuples_in, before = stats_of(sender).checkpoints;
  while (stats_of(sender).checkpoints == before) {
    mark(sender, position, ASK_PACE_BEHIND);
    usleep(10000);
  }
  while (stats_of(receiver).checkpoints < stats_of(sender).checkpoints && pushed)
    usleep(1000);
}

static void assert_resumes_at(ask_task *task, const char *expected) {
  const void *position;
  cr_assert_eq(ask_resume(task, &position), (int64_t)strlen(expected));
  cr_assert(!*expected || memcmp(position, expected, strlen(expected)) == 0);
}

Test(windows, are_aligned_to_1970_and_come_in_order) {
  ask_task *task = new_task(TASK(.window_ms = 10000));
  int64_t times[] = {19999, -1, 10000, 0, -10000, ASK_MAX_TIME_MS, ASK_MIN_TIME_MS, 9999};
  mark(task, "", ASK_PACE_UNORDERED);
  for (size_t i = 0; i < sizeof times / sizeof *times; i++)
    push_at(task, "a key of over 16 bytes", 1 << i, times[i]);
  finish(task);
  int64_t starts[] = {ASK_MIN_TIME_MS, -10000, 0, 10000, ASK_MAX_TIME_MS - 9999};
  int64_t totals[] = {64, 2 + 16, 8 + 128, 1 + 4, 32};
  for (size_t i = 0; i < 5; i++) {
    ask_window window = assert_window(task, starts[i], "a key of over 16 bytes", totals[i]);
    cr_assert(window.is_complete && window.end_ms == starts[i] + 10000 && window.waiting == 4 - i);
  }
  assert_no_more(task);
}

Test(windows, hold_a_table) {
  enum { ROWS = 50000, WINDOWS = 7, KEYS = 300 };
  static int64_t keys[ROWS], values[ROWS], times[ROWS], sums[WINDOWS][KEYS];
  for (int64_t i = 0; i < ROWS; i++) {
    times[i] = LONG_AGO + i * 7919 % (WINDOWS * 1000);
    sums[(times[i] - LONG_AGO) / 1000][keys[i] = i * i % KEYS] += values[i] = i + 1;
  }
  ask_task *task = new_task(TASK(.window_ms = 1000, .keys = "k", .aggregates = "sum:v,count"));
  ask_column columns[] = {{"k", ASK_FORMAT_INT64, .values = keys},
                          {"v", ASK_FORMAT_INT64, .values = values}};
  mark(task, "", ASK_PACE_UNORDERED);
  cr_assert_eq(ask_push_rows(task, &(ask_rows){sizeof(ask_rows), columns, 2, 9, 0, times}), 9);
  cr_assert_eq(ask_push_rows(task, &(ask_rows){sizeof(ask_rows), columns, 2, ROWS - 9, 9, times}),
               ROWS - 9);
  finish(task);
  ask_window window = {.size = sizeof window};
  for (ask_rows rows = {.size = sizeof rows}; ask_next_window(task, &window) == 1;)
    while (ask_pull_rows(task, &rows) > 0)
      for (size_t i = 0; i < rows.count; i++)
        sums[(window.start_ms - LONG_AGO) / 1000][((const int64_t *)rows.columns[0].values)[i]] -=
            ((const int64_t *)rows.columns[1].values)[i];
  cr_assert_str_empty(ask_task_error(task));
  for (size_t i = 0; i < WINDOWS * KEYS; i++)
    cr_assert_eq(sums[i / KEYS][i % KEYS], 0);
}

Test(windows, close_by_the_clock_beside_an_idle_sender) {
  ask_task *receiver = remote_receiver(TASK(.window_ms = 200, .lateness_ms = 3000));
  new_task(TASK(.to = address_of(receiver), .lateness_ms = 1));
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  int64_t before = time(NULL) * 1000;
  push_one(sender, "a", 5);
  ask_window window = {.size = sizeof window};
  cr_assert_eq(ask_next_window(receiver, &window), 1, "%s", ask_task_error(receiver));
  cr_assert(window.is_complete && window.end_ms > before - 1000 &&
            window.start_ms < before + 30000);
  assert_pulls_one(receiver, "a", 5);
}

Test(windows, give_a_late_tuple_a_row_of_its_own) {
  ask_task *receiver = remote_receiver(TASK(.window_ms = 1000, .lateness_ms = 1));
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  push_at(sender, "a", 1, LONG_AGO);
  cr_assert(assert_window(receiver, LONG_AGO, "a", 1).is_complete);
  push_at(sender, "a", 2, LONG_AGO + 1);
  ask_window again = assert_window(receiver, LONG_AGO, "a", 2);
  cr_assert(again.is_late && !again.is_complete);
}

Test(windows, survive_a_restart_of_both_sides) {
  ask_task *receiver = remote_receiver(TASK(.window_ms = 1000));
  char address[64];
  snprintf(address, sizeof address, "%s", address_of(receiver));
  ask_task *sender = new_task(TASK(.to = address, .id = "a"));
  assert_resumes_at(sender, "");
  push_at(sender, "a", 1, LONG_AGO);
  cr_assert_geq(ask_checkpoint(sender, PROGRESS("one", 3, .is_stopping = true)), 0);
  finish(sender);
  close_task(sender);
  close_task(receiver);
  struct stat status;
  cr_assert(find_state_file() && stat(state_file, &status) == 0 && !(status.st_mode & 077));

  assert_open_fails(TASK(.listen = address, .window_ms = 2000), ASK_ERROR_SYSTEM, "another window");
  receiver = new_task(TASK(new_context(NULL), .listen = address, .window_ms = 1000));
  sender = new_task(TASK(.to = address, .id = "a"));
  assert_resumes_at(sender, "one");
  push_at(sender, "a", 2, LONG_AGO);
  mark(sender, "two", ASK_PACE_CAUGHT_UP);
  finish(sender);
  cr_assert_eq(ask_close_windows(receiver), ASK_OK);
  cr_assert(assert_window(receiver, LONG_AGO, "a", 3).is_complete);
  assert_no_more(receiver);
  close_task(receiver);

  FILE *file = fopen(state_file, "r+");
  cr_assert(file && fseek(file, 20, SEEK_SET) == 0);
  int byte = fgetc(file);
  cr_assert(fseek(file, 20, SEEK_SET) == 0 && fputc(byte ^ 1, file) != EOF && fclose(file) == 0);
  assert_open_fails(TASK(.listen = address, .window_ms = 1000), ASK_ERROR_SYSTEM, "is damaged");
  cr_assert_eq(truncate(state_file, 0), 0);
  assert_open_fails(TASK(.listen = address, .window_ms = 1000), ASK_ERROR_SYSTEM, "is damaged");
}

Test(windows, leave_no_state_after_a_run_with_a_number_of_senders) {
  ask_task *receiver = remote_receiver(TASK(.window_ms = 1000, .senders = 2));
  for (int i = 0; i < 2; i++) {
    ask_task *sender = new_task(TASK(.to = address_of(receiver), .id = i ? "a" : NULL));
    push_at(sender, "a", 1, LONG_AGO);
    finish(sender);
  }
  cr_assert(assert_window(receiver, LONG_AGO, "a", 2).is_complete);
  assert_no_more(receiver);
  cr_assert_not(find_state_file());
}

Test(windows, refuse_a_second_live_sender_with_an_id) {
  for (uint64_t window = 0; window <= 1000; window += 1000) {
    ask_task *receiver = remote_receiver(TASK(.window_ms = window, .senders = 2));
    new_task(TASK(.to = address_of(receiver), .id = "a"));
    assert_open_fails(TASK(.to = address_of(receiver), .id = "a"), ASK_ERROR_REFUSED,
                      "is still running");
  }
}

Test(windows, are_not_needed_for_an_id) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  ask_task *named = new_task(TASK(.to = address_of(receiver), .id = "a"));
  ask_task *plain = new_task(TASK(.to = address_of(receiver)));
  push_one(named, "a", 1);
  await_checkpoint(receiver, named, "one");
  push_one(named, "a", 2);
  mark(named, "two", ASK_PACE_UNORDERED);
  push_one(plain, "a", 4);
  cr_assert_eq(ask_finish(named), ASK_OK, "%s", ask_task_error(named));
  finish(plain);
  finish(named);
  assert_pulls_one(receiver, "a", 7);
}

Test(windows, refuse_misuse) {
  ask_task *task = new_task(TASK(.window_ms = 1000));
  ASSERT_FAILS(ask_pull(task, &(ask_batch){.size = sizeof(ask_batch)}), task, ASK_ERROR_USAGE,
               "ask_next_window");
  int64_t time = ASK_MAX_TIME_MS + 1;
  ask_batch batch = {sizeof batch, 1, "a", .key_width = 1, .times = &time};
  task = new_task(TASK(.window_ms = 1000));
  ASSERT_FAILS(ask_push(task, &batch), task, ASK_ERROR_USAGE, "milliseconds since 1970");
  task = new_task(NULL);
  ASSERT_FAILS(ask_push(task, &batch), task, ASK_ERROR_USAGE, "has no windows");
  ask_task *receiver = remote_receiver(TASK(.window_ms = 1000));
  assert_open_fails(TASK(.to = address_of(receiver), .window_ms = 500), ASK_ERROR_REFUSED,
                    "window: the sender has 0.5 s");
  task = new_task(TASK(.to = address_of(receiver), .id = "a"));
  mark(task, "one", ASK_PACE_BEHIND);
  push_one(task, "a", 1);
  ASSERT_FAILS(ask_finish(task), task, ASK_ERROR_USAGE, "must follow the last push");
}

Test(windows, leave_the_low_ranks_to_senders_that_have_one) {
  ask_task *receiver = remote_receiver(TASK(.senders = 2));
  ask_task *senders[] = {new_task(TASK(.to = address_of(receiver), .id = "a")),
                         new_task(TASK(.to = address_of(receiver), .has_rank = true))};
  for (int i = 0; i < 2; i++) {
    push_one(senders[i], "a", 1);
    cr_assert_eq(ask_finish(senders[i]), ASK_OK, "%s", ask_task_error(senders[i]));
  }
  assert_pulls_one(receiver, "a", 2);
}

Test(windows, come_from_a_sender_with_no_thread) {
  ask_task *receiver = remote_receiver(TASK(.window_ms = 100, .nonblocking = true));
  ask_context *context = new_context(CONTEXT(.no_thread = true));
  ask_task *sender = new_task(TASK(context, .to = address_of(receiver)));
  ask_window window = {.size = sizeof window};
  int status;
  while ((status = ask_next_window(receiver, &window)) == ASK_AGAIN) {
    push_one(sender, "a", 1);
    ask_context_progress(context);
    usleep(5000);
  }
  cr_assert_eq(status, 1, "%s", ask_task_error(receiver));
}

Test(windows, do_not_let_a_handle_wait_for_itself) {
  ask_task *task = new_task(
      TASK(.role = ASK_ROLE_BOTH, .listen = ANY_PORT, .window_ms = 100, .timeout_ms = 1000));
  push_at(task, "a", 1, LONG_AGO);
  assert_window(task, LONG_AGO, "a", 1);
  ASSERT_FAILS(ask_finish(task), task, ASK_ERROR_TIMEOUT, "has not committed");
}
