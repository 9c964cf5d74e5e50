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
  bool follows; /* As with --follow. */
  bool has_id;  /* The task has one, so the input goes on where ask_resume() says. */
  int stop_fd;  /* Or -1. Once it is readable, the feed stops at a record's end, and succeeds. */
};

/* Of several bad records, the failure names the first, however the threads ran. */
bool feed_task(ask_task *task, const struct feed_options *options, struct findings *findings,
               struct failure *failure);

#endif
