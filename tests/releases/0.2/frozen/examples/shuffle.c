/* A shuffle: every process sends its key<TAB>value records to all, and prints the sums of the keys
 * that it owns. Each gets the same list of addresses, and its own place in that list:
 *
 *   shuffle 0 127.0.0.1:7000,127.0.0.1:7001 < first.tsv > part-0.tsv
 *   shuffle 1 127.0.0.1:7000,127.0.0.1:7001 < second.tsv > part-1.tsv
 */
#include <ask/ask.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_RECORDS = 4096, BATCH_KEY_BYTES = 4 * ASK_MAX_KEY_SIZE };

typedef struct columns {
  size_t count;
  char keys[BATCH_KEY_BYTES];
  uint32_t offsets[BATCH_RECORDS + 1];
  int64_t values[BATCH_RECORDS];
} columns;

static bool append_record(columns *records, const char *line, size_t size) {
  const char *tab = memchr(line, '\t', size);
  if (!tab || tab - line > ASK_MAX_KEY_SIZE)
    return false;
  char *end;
  errno = 0;
  int64_t value = strtoll(tab + 1, &end, 10);
  if (errno != 0 || end == tab + 1 || (*end != '\n' && *end != '\0'))
    return false;

  uint32_t start = records->offsets[records->count];
  uint32_t key_size = (uint32_t)(tab - line);
  memcpy(records->keys + start, line, key_size);
  records->values[records->count++] = value;
  records->offsets[records->count] = start + key_size;
  return true;
}

static bool is_full(const columns *records) {
  return records->count == BATCH_RECORDS ||
         records->offsets[records->count] > BATCH_KEY_BYTES - ASK_MAX_KEY_SIZE;
}

static int64_t flush_records(ask_task *task, columns *records) {
  ask_batch batch = {.size = sizeof batch,
                     .count = records->count,
                     .keys = records->keys,
                     .offsets = records->offsets,
                     .values = records->values};
  records->count = 0;
  return ask_push(task, &batch);
}

/* An error sticks to the task, and fails it for every process: ask_pull() reports it. */
static void push_input(ask_task *task) {
  static columns records;
  char *line = NULL;
  size_t capacity = 0;
  ssize_t size;
  while ((size = getline(&line, &capacity, stdin)) > 0) {
    if (!append_record(&records, line, (size_t)size)) {
      ask_cancel(task, "a line is not key<TAB>value");
      break;
    }
    if (is_full(&records) && flush_records(task, &records) < 0)
      break;
  }
  if (size < 0 && !feof(stdin))
    ask_cancel(task, "cannot read standard input");
  flush_records(task, &records);
  free(line);
}

static int64_t print_sums(ask_task *task) {
  ask_batch sums = {.size = sizeof sums};
  int64_t count;
  while ((count = ask_pull(task, &sums)) > 0) {
    for (int64_t i = 0; i < count; i++) {
      const char *key = (const char *)sums.keys + sums.offsets[i];
      fwrite(key, 1, sums.offsets[i + 1] - sums.offsets[i], stdout);
      printf("\t%" PRId64 "\n", sums.values[i]);
    }
  }
  return count;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: shuffle INDEX HOST:PORT,HOST:PORT... < RECORDS\n", stderr);
    return 2;
  }
  uint32_t index = (uint32_t)strtoul(argv[1], NULL, 10);
  ask_task_options options = {.size = sizeof options,
                              .name = "shuffle",
                              .to = argv[2],
                              .partition = index,
                              .rank = index,
                              .has_rank = true};

  char *addresses = strdup(argv[2]);
  for (char *rest = addresses, *address; (address = strsep(&rest, ",")); options.senders++) {
    if (options.senders == index)
      options.listen = address;
  }
  if (!options.listen) {
    fprintf(stderr, "shuffle: the list has no address at index %s\n", argv[1]);
    free(addresses);
    return 2;
  }

  ask_task *task;
  int64_t status = ask_task_open(&task, &options);
  free(addresses);
  if (status == ASK_OK) {
    /* All may push before any pulls: the context's thread receives in the meantime. */
    push_input(task);
    status = print_sums(task);
  }
  if (status < 0)
    fprintf(stderr, "shuffle: %s\n", ask_task_error(task));
  ask_task_close(task);
  return status < 0 || fflush(stdout) != 0 || ferror(stdout);
}
