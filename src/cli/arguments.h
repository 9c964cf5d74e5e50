/* From the command line to settings. */
#ifndef ASK_CLI_ARGUMENTS_H
#define ASK_CLI_ARGUMENTS_H

#include "cli/settings.h"

/* arguments[0] is the command's name. Lists are split in place, and the settings point into the
 * arguments. Free the settings whether or not this succeeds. */
bool settings_parse(struct settings *settings, const struct command *command, int count,
                    char **arguments, struct failure *failure);
void settings_free(struct settings *settings);

#endif
