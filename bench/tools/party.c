/* A sender or the receiver of the rack's rows, on libask's public API. Its settings are the
 * defaults and the environment's. A sender ends by printing the backend that it went through. */
#include "racer.h"

#include <ask/ask.h>

static int64_t checked(ask_task *task, int64_t status) {
  if (status < 0)
    errx(1, "%s", ask_task_error(task));
  return status;
}

static ask_task *open_task(ask_task_options options) {
  ask_task *task;
  options.size = sizeof options;
  int status = ask_task_open(&task, &options);
  checked(task, status);
  return task;
}

static ask_stats stats_of(ask_task *task) {
  ask_stats stats = {.size = sizeof stats};
  checked(task, ask_task_stats(task, &stats));
  return stats;
}

static void send_tuples(const char *address, tuples input) {
  ask_task *task = open_task((ask_task_options){.to = address});
  checked(task, ask_push(task, &(ask_batch){.size = sizeof(ask_batch),
                                            .count = input.count,
                                            .keys = input.keys,
                                            .key_width = input.key_size,
                                            .values = input.values}));
  checked(task, ask_wait(task));
  puts(stats_of(task).backend);
  ask_task_close(task);
}

static void receive_totals(const char *address, size_t key_size, size_t senders,
                           const char *result) {
  ask_task *task = open_task((ask_task_options){.listen = address, .senders = (uint32_t)senders});
  say_ready();
  checked(task, ask_wait(task));
  total *totals = allocate_zeros(stats_of(task).keys, sizeof *totals);
  size_t count = 0;
  for (ask_batch batch = {.size = sizeof batch}; checked(task, ask_pull(task, &batch));) {
    for (size_t i = 0; i < batch.count; i++) {
      if (batch.offsets[i + 1] - batch.offsets[i] != key_size)
        errx(1, "the result has a key of the wrong size");
      const uint8_t *key = (const uint8_t *)batch.keys + batch.offsets[i];
      totals[count++] = (total){load_key(key, key_size), batch.values[i]};
    }
  }
  say_done();
  write_totals(result, totals, count);
  free(totals);
  ask_task_close(task);
}

int main(int argc, char **argv) {
  return run_racer(argc, argv, send_tuples, receive_totals);
}
