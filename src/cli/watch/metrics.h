/* Serves /metrics of a context's switch over HTTP, on a thread of its own. */
#ifndef ASK_CLI_WATCH_METRICS_H
#define ASK_CLI_WATCH_METRICS_H

#include "cli/failure.h"

#include <ask/ask.h>

struct metrics {
  ask_context *context;
  bool is_public; /* Or else only for this user on this host. */
  struct MHD_Daemon *daemon;
  char address[96]; /* With the real port. */
};

/* The caller sets the first two fields. */
bool metrics_start(struct metrics *metrics, const char *address, struct failure *failure);
/* Accepts one that never started. */
void metrics_stop(struct metrics *metrics);

#endif
