/* What a person at a terminal sees on standard error. Elsewhere all of this does nothing. */
#ifndef ASK_CLI_COMMANDS_PROGRESS_H
#define ASK_CLI_COMMANDS_PROGRESS_H

#include "cli/input/feed.h"
#include "cli/settings.h"

#include <pthread.h>

struct progress {
  const struct settings *settings;
  struct feed_progress feed;
  _Atomic bool input_ended;
  ask_task *_Atomic task; /* NULL until it is open. */

  bool is_running;
  bool must_stop;
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t stop_asked;
};

/* Keeps one line up to date, once the work has lasted long enough to need it. */
void progress_start(struct progress *progress, const struct settings *settings);
/* Erases the line. */
void progress_stop(struct progress *progress);

void print_closing_line(const ask_stats *stats, const char *backend_asked, bool received,
                        double seconds);

#endif
