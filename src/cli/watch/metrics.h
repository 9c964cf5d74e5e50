/* Serves /metrics of a context's switch over HTTP, on a thread of its own. */
#ifndef ASK_CLI_WATCH_METRICS_H
#define ASK_CLI_WATCH_METRICS_H

#include "cli/failure.h"

#include <ask/ask.h>

struct metrics {
  struct MHD_Daemon *daemon;
  char address[96]; /* With the real port. */
};

bool metrics_start(struct metrics *metrics, const char *address, ask_context *context,
                   struct failure *failure);
/* Accepts zeros. */
void metrics_stop(struct metrics *metrics);

#endif
