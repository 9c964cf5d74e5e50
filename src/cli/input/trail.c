#include "cli/input/trail.h"

#include "cli/system.h"

#include <stdlib.h>

struct place log_place(const struct log *log) {
  if (!log->reader)
    return log->place;
  struct place place = reader_place(log->reader);
  /* What a survey saw of a current file may have been truncated since, unnoticed. */
  if ((log->state != MARK_CURRENT || !place.offset) && log->place.head_size > place.head_size) {
    place.head_size = log->place.head_size;
    place.head_hash = log->place.head_hash;
  }
  return place;
}

void log_close(struct log *log) {
  log->place = log_place(log);
  reader_close(log->reader);
  log->reader = NULL;
}

void log_free(struct log *log) {
  reader_close(log->reader);
  free(log->shown);
  free(log);
}

void report_gap(struct trail_set *set, const char *path, const char *cause) {
  struct failure message;
  failure_set(&message, "records of %s may be lost: %s", path, cause);
  say_without_waiting("ask: warning: ", message.text);
  set->reading->gaps++;
}
