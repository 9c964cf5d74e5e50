/* Prints a receiver's windows as they come. */
#ifndef ASK_CLI_COMMANDS_WINDOWS_H
#define ASK_CLI_COMMANDS_WINDOWS_H

#include "cli/commands/style.h"
#include "cli/commands/task_metrics.h"
#include "cli/output/destination.h"

struct windows {
  const struct settings *settings;
  ask_task *task;
  const struct dialect *dialect;
  const struct headings *headings; /* Read only once a window has come. */
  struct destination *destination;
  struct task_metrics *metrics;
  bool is_live; /* What is printed stays, even if the task fails later. */

  struct result_style style;
  bool has_begun, has_warned;
  _Atomic bool has_escaped;
  uint64_t formulas;
};

/* Needs the fields above the blank line. Refuses columns that windows cannot have. */
bool windows_open(struct windows *self, struct failure *failure);
/* Until the last. It does not commit the destination. */
bool windows_print(struct windows *self, struct failure *failure);
/* Accepts zeros. */
void windows_close(struct windows *self);

#endif
