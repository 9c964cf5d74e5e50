/* The table on a whole terminal. */
#ifndef ASK_CLI_WATCH_SCREEN_H
#define ASK_CLI_WATCH_SCREEN_H

#include "cli/watch/view.h"

/* Shows the view, and takes it anew at each interval, until the user quits. */
bool screen_run(struct view *view, const ask_snapshot_options *options, double interval,
                struct failure *failure);

#endif
