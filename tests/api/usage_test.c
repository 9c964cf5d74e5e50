#include "api/harness.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(usage, .fini = close_all, .timeout = 120);

Test(usage, the_three_forms_of_a_batch_agree) {
  ask_task *task = new_task(NULL);
  const uint32_t offsets[] = {0, 2, 4}, starts[] = {2, 0}, lengths[] = {2, 2};
  const ask_batch batches[] = {
      {sizeof(ask_batch), 2, "abab", .offsets = offsets, .values = (int64_t[]){1, 2}},
      {sizeof(ask_batch), 2, "abab", 4, starts, lengths, .values = (int64_t[]){10, 20}},
      {sizeof(ask_batch), 2, "abab", .key_width = 2}};
  for (size_t i = 0; i < 3; i++)
    cr_assert_eq(ask_push(task, &batches[i]), 2);
  assert_pulls_one(task, "ab", 35);
}

Test(usage, a_bad_batch_fails_the_task_and_says_which_key) {
  static const char bytes[70000];
  const struct {
    ask_batch batch;
    const char *message;
  } cases[] = {{{.count = 1}, "ask_batch.size"},
               {{sizeof(ask_batch), 2, bytes, .offsets = (uint32_t[]){0, 1, 65537}},
                "key 1 of the batch has 65536"},
               {{sizeof(ask_batch), 2, bytes, .offsets = (uint32_t[]){2, 1, 3}},
                "key 0 of the batch lies outside"},
               {{sizeof(ask_batch), 1, bytes, 4, (uint32_t[]){3}, .lengths = (uint32_t[]){2}},
                "outside its 4"},
               {{sizeof(ask_batch), 2, bytes, 7, .key_width = 4}, "outside"},
               {{sizeof(ask_batch), 1, .keys = bytes}, "neither offsets nor"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    ask_task *task = new_task(NULL);
    ASSERT_FAILS(ask_push(task, &cases[i].batch), task, ASK_ERROR_USAGE, cases[i].message);
    cr_assert_eq(ask_wait(task), ASK_ERROR_USAGE);
  }
}

Test(usage, a_bad_option_is_named) {
  assert_open_fails(&(ask_task_options){0}, ASK_ERROR_USAGE, "ask_task_options.size");
  assert_open_fails(TASK(.columns = ASK_MAX_COLUMNS + 1), ASK_ERROR_USAGE, "columns");
  ask_context *context;
  cr_assert_eq(ask_context_open(&context, CONTEXT(.reserved = {1})), ASK_ERROR_USAGE);
  ASSERT_CONTAINS(ask_context_error(context), "a field that libask");
  ask_context_close(context);
  assert_open_fails(TASK(.combine = 3), ASK_ERROR_USAGE, "`combine` is 3");
  assert_open_fails(TASK(.role = ASK_ROLE_SENDER, .listen = "127.0.0.1:0"), ASK_ERROR_USAGE,
                    "cannot have `listen`");
  assert_open_fails(TASK(.role = ASK_ROLE_RECEIVER, .to = "127.0.0.1:1"), ASK_ERROR_USAGE,
                    "cannot have `to`");
  assert_open_fails(TASK(.rank = 1), ASK_ERROR_USAGE, "has_rank");
  assert_open_fails(TASK(.cells = 100), ASK_ERROR_USAGE, "power of two");
  assert_open_fails(TASK(.layout = "1/2/3"), ASK_ERROR_USAGE, "1/2/3");
  assert_open_fails(TASK(.partition = 2, .partitions = 2), ASK_ERROR_USAGE, "partition is 2");
  const char *const addresses[] = {"host", "host:", "host:0", "host:65536", "::1:9", "a:1x", ""};
  for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++)
    assert_open_fails(TASK(.to = addresses[i]), ASK_ERROR_USAGE, "HOST:PORT");
}

Test(usage, a_bad_variable_is_named_and_an_option_wins_over_it) {
  const char *const variables[] = {"ASK_TIMEOUT", "ASK_COMBINE", "ASK_LOG", "ASK_SIMD",
                                   "ASK_CELLS"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    setenv(variables[i], "3O", 1);
    assert_open_fails(NULL, ASK_ERROR_USAGE, variables[i]);
    unsetenv(variables[i]);
  }
  setenv("ASK_TIMEOUT", "soon", 1);
  setenv("ASK_BACKEND", "quantum", 1);
  assert_open_fails(
      NULL, ASK_ERROR_BACKEND,
      "\"quantum\": this build has auto, softswitch, xdp, bmv2, tofino, tofino-model, none");
  new_task(TASK(.context = new_context(CONTEXT(.backend = "none")), .timeout_ms = 1000));
}

Test(usage, structs_of_older_and_newer_programs_work) {
  new_task(&(ask_task_options){.size = offsetof(ask_task_options, name), .columns = 9});
  struct {
    ask_task_options known;
    uint64_t future;
  } newer = {{.size = sizeof newer}, 0};
  ask_task *task = new_task(&newer.known);
  newer.future = 1;
  assert_open_fails(&newer.known, ASK_ERROR_USAGE, "a field that libask");
  ask_stats stats = {.size = offsetof(ask_stats, tuples_sent), .tuples_sent = 77};
  cr_assert(!ask_task_stats(task, &stats) && stats.tuples_sent == 77);
  cr_assert_str_eq(stats.backend, "softswitch");
}

Test(usage, calls_out_of_turn_are_refused) {
  ask_task *task = new_task(NULL);
  ask_batch batch = {.size = sizeof batch};
  cr_assert_eq(ask_finish(task), ASK_OK);
  ASSERT_FAILS(ask_push(task, &batch), task, ASK_ERROR_USAGE, "after the sender had finished");
  ask_task *receiver = new_task(TASK(.role = ASK_ROLE_RECEIVER, .senders = 2));
  ask_task *sender = new_task(TASK(.role = ASK_ROLE_SENDER));
  ASSERT_FAILS(ask_pull(sender, &batch), sender, ASK_ERROR_USAGE, "only sends");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_PEER, "only sends");
}

Test(usage, a_result_can_be_read_again_and_in_parts) {
  ask_task *task = new_task(NULL);
  struct tuples input = {0}, again = {0}, result = {0};
  push_drawn(task, &input, 1, &mixed_keys, 30000);
  ask_batch batch = tuples_batch(&input);
  tuples_add_batch(&again, &batch);
  for (uint64_t first = 0; first < 6000; first += 700) {
    ask_cursor *cursor;
    cr_assert_eq(ask_cursor_open(&cursor, task, first, 700), ASK_OK);
    while (ask_cursor_next(cursor, &batch) > 0)
      tuples_add_batch(&result, &batch);
    ask_cursor_close(cursor);
  }
  assert_exact(&result, &input, ASK_OP_SUM);
  cr_assert_gt(ask_pull(task, &batch), 0);
  ask_rewind(task);
  assert_pulls_exact(task, &again, ASK_OP_SUM);
}

Test(usage, the_memory_limit_is_named_on_both_sides) {
  ask_task *receiver =
      new_task(TASK(.context = new_context(NULL), .listen = ANY_PORT, .memory_limit = 250000));
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  struct tuples input = {0};
  push_drawn(sender, &input, 1, &(struct stream_shape){1, 9000, 16, VALUES_SMALL}, 30000);
  ASSERT_FAILS(ask_wait(sender), sender, ASK_ERROR_MEMORY, "memory limit of 250000 bytes");
  ASSERT_FAILS(ask_wait(receiver), receiver, ASK_ERROR_MEMORY, "memory limit of 250000 bytes");
  tuples_free(&input);
}

static size_t count_descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  cr_assert_not_null(folder);
  size_t count = 0;
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

Test(usage, a_sender_in_the_receivers_process_opens_no_socket) {
  ask_task *receiver = new_task(TASK(.listen = ANY_PORT));
  size_t descriptors = count_descriptors();
  ask_task *sender = new_task(TASK(.to = address_of(receiver)));
  push_one(sender, "k", 4);
  cr_assert_eq(ask_wait(sender), ASK_OK);
  cr_assert_eq(count_descriptors(), descriptors);
  assert_pulls_one(receiver, "k", 4);
}

Test(usage, a_cursor_that_did_not_open_gives_an_error) {
  cr_assert_eq(ask_cursor_next(NULL, &(ask_batch){.size = sizeof(ask_batch)}), ASK_ERROR_USAGE);
}

Test(usage, a_snapshot_of_no_switch_is_refused) {
  ask_snapshot *snapshot;
  ask_snapshot_options options = {.size = sizeof options, .switch_address = ""};
  cr_assert_eq(ask_snapshot_open(&snapshot, &options), ASK_ERROR_USAGE);
  cr_assert(strstr(ask_snapshot_error(snapshot), "a switch's address"));
  ask_snapshot_close(snapshot);
}

Test(usage, a_second_switch_on_a_context_counts_from_nothing) {
  ask_context *context;
  cr_assert_eq(ask_context_open(&context, NULL), ASK_OK);
  for (int round = 0; round < 2; round++) {
    ask_switch *sw;
    ask_switch_options options = {
        .size = sizeof options, .context = context, .listen = "127.0.0.1:0"};
    cr_assert_eq(ask_switch_open(&sw, &options), ASK_OK);
    ask_switch_info info = {.size = sizeof info};
    cr_assert_eq(ask_switch_describe(sw, &info), ASK_OK);
    cr_assert_eq(info.leases_granted, 0);
    ask_task *task;
    cr_assert_eq(ask_task_open(&task, TASK(.switch_address = info.address)), ASK_OK);
    cr_assert_eq(ask_switch_describe(sw, &info), ASK_OK);
    cr_assert_eq(info.leases_granted, 1);
    ask_task_close(task);
    ask_switch_close(sw);
  }
  ask_context_close(context);
}

Test(usage, the_versions_numbers_spell_its_name) {
  char name[32];
  snprintf(name, sizeof name, "%d.%d.%d", ASK_VERSION_MAJOR, ASK_VERSION_MINOR, ASK_VERSION_PATCH);
  cr_assert_str_eq(name, ask_version());
}
