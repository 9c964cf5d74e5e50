#include "cli/commands/stats.h"

#include "cli/system.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  SENDERS = FOR_REDUCE | FOR_WORDCOUNT | FOR_SEND,
  RECEIVERS = FOR_REDUCE | FOR_WORDCOUNT | FOR_RECV,
  BOTH = SENDERS | RECEIVERS
};

#define COUNTER(name) #name, offsetof(ask_stats, name)

static const struct {
  const char *name;
  size_t offset;
  unsigned commands;
} counters[] = {
    {COUNTER(tuples_in), BOTH},           {COUNTER(tuples_sent), BOTH},
    {COUNTER(tuples_bypassed), BOTH},     {COUNTER(tuples_forwarded), RECEIVERS},
    {COUNTER(cells_drained), RECEIVERS},  {COUNTER(drain_bytes), RECEIVERS},
    {COUNTER(swaps), RECEIVERS},          {COUNTER(cells), RECEIVERS},
    {COUNTER(keys), RECEIVERS},           {COUNTER(memory), RECEIVERS},
    {COUNTER(senders_joined), RECEIVERS}, {COUNTER(senders_finished), RECEIVERS},
    {COUNTER(rows_sent), SENDERS},        {COUNTER(resends), SENDERS},
    {COUNTER(bytes_sent), SENDERS},
};

static bool is_an_input(const char *path, const struct list *inputs) {
  struct stat target, input;
  if (stat(path, &target) != 0 || !S_ISREG(target.st_mode))
    return false;
  for (size_t i = 0; i < inputs->count; i++) {
    const char *name = inputs->items[i];
    int status = strcmp(name, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(name, &input);
    if (status == 0 && input.st_dev == target.st_dev && input.st_ino == target.st_ino)
      return true;
  }
  return false;
}

bool stats_open(const struct settings *settings, int *fd, struct failure *failure) {
  *fd = -1;
  if (!settings->stats)
    return true;
  if (is_an_input(settings->stats, &settings->files))
    return FAIL(failure, "--stats would overwrite the input %s", settings->stats);
  *fd = open(settings->stats, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  return *fd >= 0 || FAIL(failure, "cannot write %s: %s", settings->stats, strerror(errno));
}

/* getrusage() would count the memory of the program that started this one. 0 without /proc. */
static json_int_t peak_resident_bytes(void) {
  static const char label[] = "VmHWM:";
  FILE *status = fopen("/proc/self/status", "re");
  if (!status)
    return 0;
  json_int_t kibibytes = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (strncmp(line, label, sizeof label - 1) == 0)
      kibibytes = strtoll(line + sizeof label - 1, NULL, 10);
  fclose(status);
  return kibibytes * 1024;
}

static char *stats_as_json(unsigned command, const ask_stats *stats, double seconds) {
  json_t *object = json_pack("{s:s, s:f, s:I, s:f, s:s}", "backend", stats->backend, "seconds",
                             seconds, "peak_rss_bytes", peak_resident_bytes(), "kept", stats->kept,
                             "miss_cause", ask_miss_cause_name(stats->miss_cause));
  int errors = 0;
  for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
    const uint64_t *count = (const uint64_t *)((const char *)stats + counters[i].offset);
    if (counters[i].commands & command)
      errors |= json_object_set_new(object, counters[i].name, json_integer((json_int_t)*count));
  }
  char *text = errors ? NULL : json_dumps(object, JSON_REAL_PRECISION(9));
  json_decref(object);
  return text;
}

static bool write_json(const struct settings *settings, int *fd, char *text,
                       struct failure *failure) {
  bool written = text && write_all(*fd, text, strlen(text)) && write_all(*fd, "\n", 1);
  written &= close(*fd) == 0;
  *fd = -1;
  if (!written)
    failure_set(failure, "cannot write %s: %s", settings->stats, strerror(errno));
  free(text);
  return written;
}

bool stats_write(const struct settings *settings, int *fd, const ask_stats *stats, double seconds,
                 struct failure *failure) {
  return *fd < 0 ||
         write_json(settings, fd, stats_as_json(settings->command->bit, stats, seconds), failure);
}

bool stats_write_of_group(const struct settings *settings, int *fd, const ask_group_info *info,
                          double seconds, struct failure *failure) {
  if (*fd < 0)
    return true;
  json_t *object = json_pack(
      "{s:s, s:f, s:I, s:I, s:i, s:i}", "backend", info->calls_on_hosts ? "none" : info->backend,
      "seconds", seconds, "bytes_sent", (json_int_t)info->bytes_sent, "resends",
      (json_int_t)info->resends, "chunk_size", info->chunk_size, "slots", info->slots);
  char *text = json_dumps(object, JSON_REAL_PRECISION(9));
  json_decref(object);
  return write_json(settings, fd, text, failure);
}
