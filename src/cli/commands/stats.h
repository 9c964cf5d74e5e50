/* The file of --stats. */
#ifndef ASK_CLI_COMMANDS_STATS_H
#define ASK_CLI_COMMANDS_STATS_H

#include "cli/settings.h"

#include <ask/allreduce.h>

/* Sets *fd to -1 if the settings name no file. */
bool stats_open(const struct settings *settings, int *fd, struct failure *failure);

/* Closes *fd and sets it to -1. */
bool stats_write(const struct settings *settings, int *fd, const ask_stats *stats, double seconds,
                 struct failure *failure);

bool stats_write_of_group(const struct settings *settings, int *fd, const ask_group_info *info,
                          double seconds, struct failure *failure);

#endif
