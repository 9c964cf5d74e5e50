#include "cli/commands/stats.h"

#include "cli/commands/counters.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

bool stats_are_in(const char *path) {
  enum { MOST_BYTES = 1 << 16 };
  struct stat status;
  if (stat(path, &status) != 0 || status.st_size > MOST_BYTES)
    return false;
  json_t *object = json_load_file(path, 0, NULL);
  bool found = json_object_get(object, "backend") && json_object_get(object, "seconds");
  json_decref(object);
  return found;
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

static json_t *stats_as_json(const struct settings *settings, bool has_windows,
                             const char *backend_asked, const ask_stats *stats, double seconds) {
  json_t *object =
      json_pack("{s:s, s:s, s:f, s:I, s:f, s:s}", "backend", stats->backend, "backend_asked",
                backend_asked, "seconds", seconds, "peak_rss_bytes", peak_resident_bytes(), "kept",
                stats->kept, "miss_cause", ask_miss_cause_name(stats->miss_cause));
  int errors = 0;
  for (const struct counter *each = NULL; (each = counter_next(each, settings, has_windows));) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", each->name,
             each->kind == COUNTER_OF_MILLISECONDS ? "_ms" : "");
    errors |=
        json_object_set_new(object, name, json_integer((json_int_t)counter_value(each, stats)));
  }
  if (errors)
    json_decref(object);
  return errors ? NULL : object;
}

/* Frees the object, which may be NULL. */
static bool write_json(struct destination *destination, json_t *object, struct failure *failure) {
  char *text = json_dumps(object, JSON_REAL_PRECISION(9));
  json_decref(object);
  if (!text)
    return FAIL(failure, "out of memory for the counters");
  size_t size = strlen(text);
  text[size++] = '\n';
  bool written = destination_write(destination, text, size, failure) &&
                 destination_commit(destination, failure);
  free(text);
  return written;
}

bool stats_write(struct destination *destination, const struct settings *settings, bool has_windows,
                 const char *backend_asked, const ask_stats *stats, double seconds,
                 struct failure *failure) {
  return !destination->what ||
         write_json(destination,
                    stats_as_json(settings, has_windows, backend_asked, stats, seconds), failure);
}

bool stats_write_of_group(struct destination *destination, const char *backend_asked,
                          const ask_group_info *info, double seconds, struct failure *failure) {
  if (!destination->what)
    return true;
  json_t *object =
      json_pack("{s:s, s:s, s:f, s:I, s:I, s:i, s:i}", "backend",
                info->calls_on_hosts ? "none" : info->backend, "backend_asked", backend_asked,
                "seconds", seconds, "bytes_sent", (json_int_t)info->bytes_sent, "resends",
                (json_int_t)info->resends, "chunk_size", info->chunk_size, "slots", info->slots);
  return write_json(destination, object, failure);
}
