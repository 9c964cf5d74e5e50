/* The chunks of all the files that the user has named. One thread at a time. */
#ifndef ASK_CLI_INPUT_INPUT_H
#define ASK_CLI_INPUT_INPUT_H

#include "cli/input/reader.h"

struct input_options {
  const char *const *paths;
  size_t path_count;
  struct reading *reading;
  bool follows;
  struct position *position; /* To resume from, and then to keep. NULL if there is no id. */
};

struct input {
  /* Finds out what there is to read. No chunk may be in use. */
  bool (*look)(struct input *self, const struct tools *tools, struct failure *failure);
  /* READ_DRY says that all was read that the last look found. READ_CUT asks for another look. */
  enum read_result (*next)(struct input *self, const struct tools *tools, struct chunk *chunk,
                           struct failure *failure);
  /* Renews the position, and lowers the pace if the input calls for that. */
  bool (*report)(struct input *self, ask_progress *progress, struct failure *failure);
  void (*close)(struct input *self);
};

/* Reads the files in turn. It resumes only if they are as they were. */
struct input *sequence_open(const struct input_options *options, struct failure *failure);
/* Keeps a place in each file, which may grow and be rotated, also between runs. */
struct input *trails_open(const struct input_options *options, struct failure *failure);

#endif
