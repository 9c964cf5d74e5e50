/* Runs a task or a group again and again, refusing its first allocation, then its second, and so
 * on. Each run must end exact or with an error that names memory, and give back all that it took.
 */
#include "memory/allocator.h"
#include "support/tuples.h"

#include <ask/allreduce.h>
#include <ask/table.h>
#include <criterion/criterion.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ANY_PORT "127.0.0.1:0"
#define TASK(...)                                                                                  \
  (&(ask_task_options){                                                                            \
      .size = sizeof(ask_task_options), .timeout_ms = TIMEOUT_MS, .threads = 1, __VA_ARGS__})

/* Long keys make a table pass 2 MiB, and so be remapped, with few tuples. */
enum { TIMEOUT_MS = 5000, SHORT_TUPLES = 6000, LONG_KEYS = 36 };
enum { SWITCH_SIDE, RECEIVER_SIDE, SENDER_SIDE, SIDES };
enum { RANKS = 2, ELEMENTS = 20000 };

struct run {
  ask_context *contexts[SIDES];
  ask_switch *sw;
  ask_task *receiver, *sender, *tenant;
  struct tuples result;
  ask_switch *leaf;
  ask_group *groups[RANKS];
  ask_call *calls[RANKS];
  float arrays[RANKS][ELEMENTS];
  const char *difference;
  int status;
  char error[700];
};

static struct tuples input;

static void set_up(void) {
  setenv("ASK_LOG", "error", 1);
  tuples_draw(&input, &(struct random){1}, &(struct stream_shape){1, 3000, 40, VALUES_EDGES},
              SHORT_TUPLES);
  static uint8_t key[ASK_MAX_KEY_SIZE];
  for (key[0] = 0; key[0] < LONG_KEYS; key[0]++)
    tuples_add(&input, key, sizeof key, key[0]);
}

static void tear_down(void) {
  tuples_free(&input);
}

TestSuite(allocation, .init = set_up, .fini = tear_down, .timeout = 600);

static bool note(struct run *run, int64_t status, const char *error) {
  run->status = status < 0 ? (int)status : ASK_OK;
  snprintf(run->error, sizeof run->error, "%s", error);
  return status >= 0;
}

static bool task_call(struct run *run, ask_task *task, int64_t status) {
  return note(run, status, ask_task_error(task));
}

static bool open_task(struct run *run, ask_task **task, const ask_task_options *options) {
  int status = ask_task_open(task, options);
  return task_call(run, *task, status);
}

static bool push_all(struct run *run, ask_task *task) {
  ask_batch batch = tuples_batch(&input);
  return task_call(run, task, ask_push(task, &batch)) && task_call(run, task, ask_finish(task));
}

static bool pull_all(struct run *run) {
  ask_batch batch = {.size = sizeof batch};
  int64_t count;
  while ((count = ask_pull(run->receiver, &batch)) > 0) {
    allocator_exempt(true);
    tuples_add_batch(&run->result, &batch);
    allocator_exempt(false);
  }
  return task_call(run, run->receiver, count);
}

static bool run_locally(struct run *run) {
  return open_task(run, &run->receiver, TASK(.cells = 4096)) && push_all(run, run->receiver) &&
         pull_all(run);
}

/* One cell an array misses so often that the receiver picks keys to seed it with. */
static bool run_with_swaps(struct run *run) {
  return open_task(run, &run->receiver, TASK(.cells = 1, .layout = "0/0/8", .combine = ASK_OFF)) &&
         push_all(run, run->receiver) && pull_all(run);
}

/* The strings make every tuple wide, and the limit makes the receiver spill. */
static bool run_a_table(struct run *run) {
  ask_column columns[] = {
      {"k", ASK_FORMAT_STRING, input.keys, .offsets = (const int32_t *)input.offsets},
      {"v", ASK_FORMAT_INT64, .values = input.values}};
  ask_rows rows = {sizeof rows, columns, 2, .count = SHORT_TUPLES};
  struct ArrowArrayStream stream = {0};
  struct ArrowSchema schema = {0};
  struct ArrowArray batch = {0};
  if (!open_task(run, &run->tenant,
                 TASK(.keys = "k", .aggregates = "count,mean:v,max:k", .memory_limit = 256 << 10,
                      .spill_dir = P_tmpdir)) ||
      !task_call(run, run->tenant, ask_push_rows(run->tenant, &rows)) ||
      !task_call(run, run->tenant, ask_pull_stream(run->tenant, 0, UINT64_MAX, &stream)))
    return false;
  int64_t counted = 0;
  if (!stream.get_schema(&stream, &schema) && !stream.get_next(&stream, &batch)) {
    for (int64_t i = 0; i < batch.length; i++)
      counted += ((const int64_t *)batch.children[1]->buffers[1])[i];
    run->difference = counted == SHORT_TUPLES ? NULL : "rows are missing";
    batch.release(&batch);
  }
  if (schema.release)
    schema.release(&schema);
  stream.release(&stream);
  return task_call(run, run->tenant, ask_test(run->tenant));
}

static bool open_contexts(struct run *run) {
  static const char secret[] = "sixteen bytes or more";
  ask_context_options options = {
      .size = sizeof options, .secret = secret, .secret_size = sizeof secret};
  for (size_t side = 0; side < SIDES; side++) {
    int status = ask_context_open(&run->contexts[side], &options);
    if (!note(run, status, ask_context_error(run->contexts[side])))
      return false;
  }
  return true;
}

static bool open_switch(struct run *run, ask_switch_info *info) {
  int status = ask_switch_open(&run->sw, &(ask_switch_options){.size = sizeof(ask_switch_options),
                                                               run->contexts[SWITCH_SIDE],
                                                               ANY_PORT,
                                                               .cells = 1024});
  return note(run, status, ask_switch_error(run->sw)) && !ask_switch_describe(run->sw, info);
}

static bool inspect(struct run *run, size_t side, const char *address) {
  ask_snapshot_options options = {sizeof options, run->contexts[side], address, TIMEOUT_MS};
  ask_snapshot *snapshot;
  int status = ask_snapshot_open(&snapshot, &options);
  ask_tenant_info tenant = {.size = sizeof tenant};
  ask_stats stats = {.size = sizeof stats};
  ask_task_stats(run->tenant, &stats);
  /* A switch without memory refuses the lease, and then both have no cells. */
  if (note(run, status, ask_snapshot_error(snapshot)) &&
      (ask_snapshot_tenant(snapshot, 0, &tenant) < 0 || tenant.cells != stats.cells))
    run->difference = "the snapshot and the task disagree";
  ask_snapshot_close(snapshot);
  return status == ASK_OK;
}

/* From afar, and in the switch's own context. */
static bool run_inspections(struct run *run) {
  ask_switch_info sw = {.size = sizeof sw};
  return open_contexts(run) && open_switch(run, &sw) &&
         open_task(run, &run->tenant,
                   TASK(.context = run->contexts[RECEIVER_SIDE], .listen = ANY_PORT,
                        .switch_address = sw.address)) &&
         inspect(run, SENDER_SIDE, sw.address) && inspect(run, SWITCH_SIDE, "");
}

static bool run_over_the_network(struct run *run) {
  ask_switch_info sw = {.size = sizeof sw};
  ask_task_info receiver = {.size = sizeof receiver};
  return open_contexts(run) && open_switch(run, &sw) &&
         open_task(run, &run->receiver,
                   TASK(.context = run->contexts[RECEIVER_SIDE], .listen = ANY_PORT, .senders = 1,
                        .switch_address = sw.address)) &&
         task_call(run, run->receiver, ask_task_describe(run->receiver, &receiver)) &&
         open_task(run, &run->sender,
                   TASK(.context = run->contexts[SENDER_SIDE], .to = receiver.address)) &&
         push_all(run, run->sender) && pull_all(run) &&
         task_call(run, run->sender, ask_wait(run->sender));
}

static bool run_through_a_leaf(struct run *run) {
  setenv("ASK_BACKEND", "auto", 1);
  return run_over_the_network(run);
}

static bool group_call(struct run *run, size_t rank, int status) {
  return note(run, status, ask_group_error(run->groups[rank]));
}

static bool join(struct run *run, uint32_t rank, const char *root, const char *switch_address) {
  ask_group_options options = {sizeof options,
                               run->contexts[RECEIVER_SIDE + rank],
                               .rank = rank,
                               .ranks = RANKS,
                               .root_address = root,
                               .switch_address = switch_address,
                               .timeout_ms = TIMEOUT_MS,
                               .open_in_background = true,
                               .unique = true};
  return group_call(run, rank, ask_group_open(&run->groups[rank], &options));
}

/* Waiting for one rank would take a timeout where the other has failed before they met. */
static bool await_calls(struct run *run) {
  for (size_t ended = 0; ended < RANKS; usleep(100)) {
    for (size_t rank = ended = 0; rank < RANKS; rank++) {
      int status = ask_call_test(run->calls[rank]);
      if (status != ASK_AGAIN && !group_call(run, rank, status))
        return false;
      ended += status == ASK_OK;
    }
  }
  return true;
}

static bool sum(struct run *run, ask_call_options options) {
  options.size = sizeof options;
  options.type = ASK_TYPE_F32;
  options.count = ELEMENTS;
  for (size_t rank = 0; rank < RANKS; rank++) {
    for (size_t i = 0; i < ELEMENTS; i++)
      run->arrays[rank][i] = (float)(i + rank);
    options.in = options.out = run->arrays[rank];
    ask_call_close(run->calls[rank]);
    if (!group_call(run, rank, ask_call_start(&run->calls[rank], run->groups[rank], &options)))
      return false;
  }
  if (!await_calls(run))
    return false;
  for (size_t rank = 0; rank < RANKS; rank++) {
    ask_sparse_result result = {sizeof result, ELEMENTS, .values = run->arrays[rank]};
    if (options.pairs && (ask_call_result(run->calls[rank], &result) || result.pairs != ELEMENTS))
      run->difference = "pairs are missing";
    for (size_t i = 0; i < ELEMENTS && !run->difference; i++)
      if (((const float *)result.values)[i] != (float)(2 * i + 1))
        run->difference = "a sum is wrong";
  }
  return true;
}

static bool sum_in_every_way(struct run *run) {
  static uint64_t indices[ELEMENTS];
  for (size_t i = 0; i < ELEMENTS; i++)
    indices[i] = i;
  return sum(run, (ask_call_options){0}) && sum(run, (ask_call_options){.fixed_point = true}) &&
         sum(run, (ask_call_options){
                      .collective = ASK_SPARSE_ALLREDUCE, .indices = indices, .pairs = ELEMENTS});
}

/* The leaf is in the process of its rank, and the other rank is at the root. */
static bool run_group_in_switches(struct run *run) {
  ask_switch_info root = {.size = sizeof root}, leaf = root;
  if (!open_contexts(run) || !open_switch(run, &root))
    return false;
  int status = ask_switch_open(&run->leaf, &(ask_switch_options){.size = sizeof(ask_switch_options),
                                                                 run->contexts[RECEIVER_SIDE],
                                                                 ANY_PORT,
                                                                 .parent = root.address});
  return note(run, status, ask_switch_error(run->leaf)) && !ask_switch_describe(run->leaf, &leaf) &&
         join(run, 0, NULL, leaf.address) && join(run, 1, NULL, root.address) &&
         sum_in_every_way(run);
}

static bool run_group_on_hosts(struct run *run) {
  setenv("ASK_BACKEND", "none", 1);
  ask_group_info first = {.size = sizeof first};
  return open_contexts(run) && join(run, 0, ANY_PORT, NULL) &&
         !ask_group_describe(run->groups[0], &first) && join(run, 1, first.address, NULL) &&
         sum_in_every_way(run);
}

static void close_run(struct run *run) {
  for (size_t rank = 0; rank < RANKS; rank++)
    ask_call_close(run->calls[rank]);
  for (size_t rank = 0; rank < RANKS; rank++)
    ask_group_close(run->groups[rank]);
  ask_switch_close(run->leaf);
  ask_task_close(run->tenant);
  ask_task_close(run->sender);
  ask_task_close(run->receiver);
  ask_switch_close(run->sw);
  for (size_t side = 0; side < SIDES; side++)
    ask_context_close(run->contexts[side]);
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

/* A sender that never got in waits for the next run, and then tells why the last one failed. */
static bool blames_memory(const struct run *run) {
  bool was_joining = run->status == ASK_ERROR_TIMEOUT && strstr(run->error, "its last run failed");
  /* A party to a group, or a switch, that has no memory for a message can only hang up. */
  bool was_talking =
      (run->groups[0] && strstr(run->error, "lost ")) || strstr(run->error, "cannot inspect");
  if (was_talking && strcasestr(run->error, "connection"))
    return true;
  return (run->status == ASK_ERROR_MEMORY || was_joining) && strstr(run->error, "memory");
}

/* Returns false if the run made fewer such calls. */
static bool check_run(bool (*play)(struct run *), enum call call, size_t nth, bool and_all_later) {
  static const char *const names[CALLS] = {"malloc",        "calloc", "realloc",
                                           "aligned_alloc", "mmap",   "mremap"};
  struct holdings before = allocator_holdings();
  size_t descriptors = count_descriptors();
  struct run run = {0};
  allocator_refuse(call, nth, and_all_later);
  bool is_whole = play(&run), is_task = run.receiver;
  close_run(&run);
  bool refused = allocator_relent();

  char which[64];
  snprintf(which, sizeof which, "%s %zu", names[call], nth);
  const char *difference =
      is_whole && is_task ? oracle_check(&run.result, &input, ASK_OP_SUM) : run.difference;
  cr_expect_null(difference, "%s: %s", which, difference);
  cr_expect(is_whole || (refused && blames_memory(&run)), "%s: %s: %s", which,
            ask_status_name(run.status), run.error);
  tuples_free(&run.result);
  struct holdings after = allocator_holdings();
  cr_expect_eq(after.blocks, before.blocks, "%s leaked a block", which);
  cr_expect_eq(after.mapped_bytes, before.mapped_bytes, "%s leaked a mapping", which);
  cr_expect_eq(count_descriptors(), descriptors, "%s leaked a descriptor", which);
  return refused;
}

static void refuse_each(bool (*play)(struct run *), bool and_all_later) {
  size_t refusals = 0;
  for (enum call call = 0; call < CALLS; call++) {
    size_t nth = 1;
    while (check_run(play, call, nth, and_all_later))
      nth++;
    bool grows_tables = play != run_group_in_switches && play != run_group_on_hosts &&
                        play != run_inspections && play != run_a_table;
    cr_assert(nth > 1 || call == CALL_REALLOC || (call == CALL_MREMAP && !grows_tables) ||
                  (call == CALL_MMAP && !grows_tables && play != run_group_in_switches),
              "the run never made call %d", call);
    refusals += nth - 1;
  }
  cr_log_info("refused each of %zu allocations", refusals);
}

Test(allocation, a_local_task_meets_one_refusal) {
  refuse_each(run_locally, false);
}

Test(allocation, a_local_task_runs_out) {
  refuse_each(run_locally, true);
}

Test(allocation, a_table_meets_one_refusal) {
  refuse_each(run_a_table, false);
}

Test(allocation, a_task_that_swaps_meets_one_refusal) {
  refuse_each(run_with_swaps, false);
}

Test(allocation, a_task_that_swaps_runs_out) {
  refuse_each(run_with_swaps, true);
}

Test(allocation, a_networked_task_meets_one_refusal) {
  refuse_each(run_over_the_network, false);
}

Test(allocation, a_networked_task_runs_out) {
  refuse_each(run_over_the_network, true);
}

Test(allocation, a_leaf_meets_one_refusal) {
  refuse_each(run_through_a_leaf, false);
}

Test(allocation, a_leaf_runs_out) {
  refuse_each(run_through_a_leaf, true);
}

Test(allocation, a_snapshot_meets_one_refusal) {
  refuse_each(run_inspections, false);
}

Test(allocation, a_snapshot_runs_out) {
  refuse_each(run_inspections, true);
}

Test(allocation, a_group_in_switches_meets_one_refusal) {
  refuse_each(run_group_in_switches, false);
}

Test(allocation, a_group_in_switches_runs_out) {
  refuse_each(run_group_in_switches, true);
}

Test(allocation, a_group_on_hosts_meets_one_refusal) {
  refuse_each(run_group_on_hosts, false);
}

Test(allocation, a_group_on_hosts_runs_out) {
  refuse_each(run_group_on_hosts, true);
}
