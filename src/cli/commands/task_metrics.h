/* --metrics on `ask recv` and `ask send`: the counters, and the last window. */
#ifndef ASK_CLI_COMMANDS_TASK_METRICS_H
#define ASK_CLI_COMMANDS_TASK_METRICS_H

#include "cli/commands/gauges.h"
#include "cli/watch/metrics.h"

#include <pthread.h>

struct task_metrics {
  struct metrics server;
  ask_task *_Atomic task; /* NULL until it is open. */
  pthread_mutex_t lock;
  struct gauges *gauges;
};

/* Does nothing without --metrics. Stop it whether or not this succeeds, and before the task is
 * closed. */
bool task_metrics_start(struct task_metrics *self, const struct settings *settings, bool has_secret,
                        struct failure *failure);
/* Accepts zeros. */
void task_metrics_stop(struct task_metrics *self);

/* Serves this window from now on, unless it is late or early. */
bool task_metrics_offer(struct task_metrics *self, const ask_window *window,
                        const struct result *result, const struct line_style *style,
                        struct failure *failure);

#endif
