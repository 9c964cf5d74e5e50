/* The files that a command writes. */
#ifndef ASK_CLI_COMMANDS_OUTPUTS_H
#define ASK_CLI_COMMANDS_OUTPUTS_H

#include "cli/output/destination.h"
#include "cli/settings.h"

struct outputs {
  struct destination result; /* Not open for `ask send`. */
  struct destination stats;  /* Open only with --stats. */
};

/* Comes before the work, and refuses to write over a file that the user cannot have meant. Close
 * the outputs whether or not this succeeds. */
bool outputs_open(struct outputs *outputs, const struct settings *settings,
                  struct failure *failure);
void outputs_close(struct outputs *outputs);

#endif
