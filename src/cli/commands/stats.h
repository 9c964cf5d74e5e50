/* The file of --stats. */
#ifndef ASK_CLI_COMMANDS_STATS_H
#define ASK_CLI_COMMANDS_STATS_H

#include "cli/output/destination.h"
#include "cli/settings.h"

#include <ask/allreduce.h>

/* Whether the file is one that --stats has written. */
bool stats_are_in(const char *path);

/* These commit the destination, and do nothing if it is not open. */
bool stats_write(struct destination *destination, const struct settings *settings, bool has_windows,
                 const char *backend_asked, const ask_stats *stats, double seconds,
                 struct failure *failure);
bool stats_write_of_group(struct destination *destination, const char *backend_asked,
                          const ask_group_info *info, double seconds, struct failure *failure);

#endif
