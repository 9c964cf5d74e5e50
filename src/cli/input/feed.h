/* Reads, parses and pushes the input on many threads. */
#ifndef ASK_CLI_INPUT_FEED_H
#define ASK_CLI_INPUT_FEED_H

#include "cli/input/reader.h"

#include <ask/ask.h>
#include <stdatomic.h>

struct feed_progress {
  _Atomic uint64_t bytes_read;
  _Atomic int64_t bytes_in_all; /* Not positive if unknown. */
};

struct feed_options {
  const char *const *paths;
  size_t path_count;
  const struct dialect *dialect;
  const struct scanner *scanner;
  unsigned threads;
  struct feed_progress *progress;
};

/* Of several bad records, the failure names the first, however the threads ran. */
bool feed_task(ask_task *task, const struct feed_options *options, struct findings *findings,
               struct failure *failure);

#endif
