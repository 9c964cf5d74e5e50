#include "cli/input/trail.h"

#include "cli/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint32_t trail_name_of(const char *path) {
  char folder[PATH_MAX] = "", whole[2 * PATH_MAX];
  while (strncmp(path, "./", 2) == 0)
    path += 2;
  bool is_relative = *path != '/' && getcwd(folder, sizeof folder);
  snprintf(whole, sizeof whole, "%s%s%s", folder, is_relative && folder[1] ? "/" : "", path);
  size_t size = strlen(whole), cut = size > PLACE_HEAD_SIZE ? size - PLACE_HEAD_SIZE : 0;
  return position_hash(whole + cut, size - cut);
}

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
