/* A task's counters, under the same names in --stats and in the metrics. */
#ifndef ASK_CLI_COMMANDS_COUNTERS_H
#define ASK_CLI_COMMANDS_COUNTERS_H

#include "cli/settings.h"

#include <ask/ask.h>

enum counter_kind { COUNTER_OF_EVENTS, COUNTER_OF_LEVEL, COUNTER_OF_MILLISECONDS };

struct counter {
  const char *name;
  size_t offset;
  unsigned commands;
  enum { OF_ANY_TASK, OF_BATCHES, OF_WINDOWS, OF_WINDOWS_OR_ID } tasks;
  enum counter_kind kind;
  const char *help; /* NULL unless it is among the metrics. */
};

/* The first after `last`, or after none, that applies to this command. NULL at the end. */
const struct counter *counter_next(const struct counter *last, const struct settings *settings,
                                   bool has_windows);

static inline uint64_t counter_value(const struct counter *counter, const ask_stats *stats) {
  return *(const uint64_t *)((const char *)stats + counter->offset);
}

#endif
