/* Makes SIGTERM and SIGINT end a stream cleanly. A second signal ends the process at once. */
#ifndef ASK_CLI_COMMANDS_STOPPER_H
#define ASK_CLI_COMMANDS_STOPPER_H

#include "cli/settings.h"

#include <ask/ask.h>
#include <pthread.h>

struct stopper {
  const struct settings *settings; /* NULL unless it runs. */
  int stop_fd;                     /* Readable after a signal. */
  int end_fd;                      /* Readable once it has nothing left to do. */
  pthread_t thread;
  pthread_mutex_t lock;
  ask_task *task;
};

/* Until it has a task, a signal ends the process with status 0, since there is nothing to finish.
 */
bool stopper_start(struct stopper *self, const struct settings *settings, ask_task *task,
                   struct failure *failure);
/* These two accept zeros. */
void stopper_set_task(struct stopper *self, ask_task *task);
/* Once a sender's input has ended, or before the task is closed. A first signal then does nothing.
 */
void stopper_end(struct stopper *self);

#endif
