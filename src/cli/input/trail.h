/* A trail is a name that the user gave, with the files that have had that name: its logs. */
#ifndef ASK_CLI_INPUT_TRAIL_H
#define ASK_CLI_INPUT_TRAIL_H

#include "cli/input/reader.h"

/* Standard input is followed by this path if it is a file. */
#define STANDARD_INPUT_PATH "/dev/stdin"

struct log {
  struct log *next; /* A later one. */
  enum mark_state state;
  uint32_t inode;
  struct place place;    /* With a reader, only its head counts. See log_place(). */
  struct reader *reader; /* Or NULL. */
  char *shown;           /* In messages. */
  bool is_dry;           /* Since the last look. */
  bool
      is_superseded; /* Another log has its first records, so it has no mark, and no copy is its. */
  bool has_records;  /* In this run. */
  double grew_at;
};

struct trail {
  const char *path; /* NULL if only an earlier run was given it. */
  uint32_t name;
  uint64_t since;
  bool is_pipe;
  bool is_forgotten;  /* It has lost its marks, at the time `since`. */
  bool is_known;      /* Otherwise its rotated files are older than the sender. */
  bool is_unreadable; /* Its current file is. */
  ino_t seen_inode;   /* At the path, by the last survey, or 0. */
  struct log *logs;
};

struct trail_set {
  struct trail *trails; /* Those with a path come first. */
  size_t count, path_count;
  struct reading *reading;
  bool follows;
  uint64_t horizon; /* Of the last MARK_HORIZON, or 0. */
  bool is_surveyed; /* At least once. */
};

uint32_t trail_name_of(const char *path);

struct place log_place(const struct log *log);
/* Keeps its place. */
void log_close(struct log *log);
void log_free(struct log *log);

/* Warns that input is lost, and counts that. */
void report_gap(struct trail_set *set, const char *path, const char *cause);

#endif
