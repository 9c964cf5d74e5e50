/* A sender or the receiver of the rack's rows, on libask's public API. Its settings are the
 * defaults and the environment's. A sender ends by printing the backend that it went through, and
 * some figures. With BENCH_UUID_COLUMNS=N, each id is spelled as a UUID and has N values. */
#include "racer.h"

#include <ask/ask.h>

enum { UUID_SIZE = 36, MOST_COLUMNS = 3, UUID_BATCH = 4096 };
/* Each column is a multiple of the first, so the receiver can check them all. */
static const int64_t multiples[MOST_COLUMNS] = {1, 1000, -1};

static uint32_t uuid_columns(void) {
  const char *text = getenv("BENCH_UUID_COLUMNS");
  uint32_t columns = text ? (uint32_t)parse_number(text) : 0;
  return columns < MOST_COLUMNS ? columns : MOST_COLUMNS;
}

/* The first 16 digits are the id's. */
static void spell_uuid(char *out, uint64_t id) {
  uint64_t halves[] = {id, id * 0x9E3779B97F4A7C15};
  for (unsigned digit = 0; digit < 32; digit++) {
    if (digit >= 8 && digit <= 20 && digit % 4 == 0)
      *out++ = '-';
    *out++ = "0123456789abcdef"[halves[digit / 16] >> (60 - digit % 16 * 4) & 15];
  }
}

static uint64_t id_of_uuid(const char *uuid) {
  char digits[] = "0123456789abcdef", again[UUID_SIZE];
  memcpy(mempcpy(mempcpy(digits, uuid, 8), uuid + 9, 4), uuid + 14, 4);
  uint64_t id = strtoull(digits, NULL, 16);
  spell_uuid(again, id);
  if (memcmp(again, uuid, UUID_SIZE) != 0)
    errx(1, "the result has a key that nobody sent");
  return id;
}

static int64_t checked(ask_task *task, int64_t status) {
  if (status < 0)
    errx(1, "%s", ask_task_error(task));
  return status;
}

static ask_task *open_task(ask_task_options options) {
  ask_task *task;
  options.size = sizeof options;
  options.columns = uuid_columns();
  int status = ask_task_open(&task, &options);
  checked(task, status);
  return task;
}

static ask_stats stats_of(ask_task *task) {
  ask_stats stats = {.size = sizeof stats};
  checked(task, ask_task_stats(task, &stats));
  return stats;
}

static void push_uuids(ask_task *task, tuples input, size_t columns) {
  static char keys[UUID_BATCH][UUID_SIZE];
  static int64_t values[UUID_BATCH * MOST_COLUMNS];
  ask_batch batch = {.size = sizeof batch, .keys = keys, .key_width = UUID_SIZE, .values = values};
  for (size_t next = 0; next < input.count; checked(task, ask_push(task, &batch))) {
    for (batch.count = 0; batch.count < UUID_BATCH && next < input.count; batch.count++, next++) {
      spell_uuid(keys[batch.count], load_key(input.keys + next * input.key_size, input.key_size));
      for (size_t column = 0; column < columns; column++)
        values[batch.count * columns + column] = multiples[column] * input.values[next];
    }
  }
}

/* The input is mapped, and does not count. getrusage() would start from the runner's own peak. */
static double peak_memory(tuples input) {
  static const char label[] = "VmHWM:";
  FILE *status = fopen("/proc/self/status", "re");
  if (!status)
    err(1, "/proc/self/status");
  double kibibytes = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (strncmp(line, label, sizeof label - 1) == 0)
      kibibytes = strtod(line + sizeof label - 1, NULL);
  fclose(status);
  return 1024 * kibibytes - (double)(input.count * (8 + input.key_size));
}

static void send_tuples(const char *address, tuples input) {
  ask_task *task = open_task((ask_task_options){.to = address});
  if (uuid_columns())
    push_uuids(task, input, uuid_columns());
  else
    checked(task, ask_push(task, &(ask_batch){.size = sizeof(ask_batch),
                                              .count = input.count,
                                              .keys = input.keys,
                                              .key_width = input.key_size,
                                              .values = input.values}));
  checked(task, ask_wait(task));
  ask_stats stats = stats_of(task);
  printf("%s kept=%f memory=%.0f\n", stats.backend, stats.kept, peak_memory(input));
  ask_task_close(task);
}

static void receive_totals(const char *address, size_t key_size, size_t senders,
                           const char *result) {
  ask_task *task = open_task((ask_task_options){.listen = address, .senders = (uint32_t)senders});
  say_ready();
  checked(task, ask_wait(task));
  total *totals = allocate_zeros(stats_of(task).keys, sizeof *totals);
  size_t count = 0, columns = uuid_columns();
  for (ask_batch batch = {.size = sizeof batch}; checked(task, ask_pull(task, &batch));) {
    for (size_t i = 0; i < batch.count; i++) {
      if (batch.offsets[i + 1] - batch.offsets[i] != (columns ? UUID_SIZE : key_size))
        errx(1, "the result has a key of the wrong size");
      const uint8_t *key = (const uint8_t *)batch.keys + batch.offsets[i];
      const int64_t *values = batch.values + i * (columns ? columns : 1);
      for (size_t column = 1; column < columns; column++)
        if (values[column] != multiples[column] * values[0])
          errx(1, "the columns of the result disagree");
      totals[count++] =
          (total){columns ? id_of_uuid((const char *)key) : load_key(key, key_size), values[0]};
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
