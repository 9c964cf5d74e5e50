#include "cli/commands/outputs.h"

#include "cli/commands/stats.h"
#include "cli/input/source.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool spare_input(const struct destination *destination, const char *path,
                        struct failure *failure) {
  struct stat input;
  if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(path, &input)) != 0 ||
      !destination_is(destination, &input))
    return true;
  return FAIL(failure, "%s is an input, and cannot also take %s", source_name(path),
              destination->what);
}

static bool open_sparing(struct destination *destination, const char *what, const char *path,
                         const struct settings *settings, bool may_replace_input, bool as_log,
                         struct failure *failure) {
  if (!destination_open(destination, what, path, as_log, failure))
    return false;
  size_t inputs =
      may_replace_input && !destination_is_stream(destination) ? 0 : settings->files.count;
  for (size_t i = 0; i < inputs; i++)
    if (!spare_input(destination, settings->files.items[i], failure))
      return false;
  const char *key_file = settings->key_file ? settings->key_file : getenv("ASK_KEY_FILE");
  return !key_file || spare_input(destination, key_file, failure);
}

static bool open_stats(struct outputs *outputs, const struct settings *settings,
                       struct failure *failure) {
  struct destination *stats = &outputs->stats;
  if (!open_sparing(stats, "the counters", settings->stats, settings, false, false, failure))
    return false;
  if (outputs->result.what && destinations_clash(stats, &outputs->result))
    return FAIL(failure, "%s cannot take both the counters and the result", stats->path);
  /* In `--stats *.tsv`, the shell makes the first input the option's value. */
  if (!destination_is_stream(stats) && stats->status.st_size && !stats_are_in(stats->path))
    return FAIL(failure,
                "--stats would overwrite %s, which holds something other than counters; name "
                "another file, or remove it first",
                stats->path);
  return true;
}

bool outputs_open(struct outputs *outputs, const struct settings *settings,
                  struct failure *failure) {
  *outputs = (struct outputs){0};
  unsigned command = settings->command->bit;
  if (command != FOR_SEND &&
      !open_sparing(&outputs->result, "the result", settings->output ? settings->output : "-",
                    settings, command == FOR_ALLREDUCE,
                    settings->window_ms && (settings->listen || settings->follow), failure))
    return false;
  outputs->result.holds_a_share = settings->partitions > 1;
  return !settings->stats || open_stats(outputs, settings, failure);
}

void outputs_close(struct outputs *outputs) {
  destination_close(&outputs->result);
  destination_close(&outputs->stats);
}
