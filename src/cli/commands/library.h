/* Hands the settings to the library. */
#ifndef ASK_CLI_COMMANDS_LIBRARY_H
#define ASK_CLI_COMMANDS_LIBRARY_H

#include "cli/settings.h"

#include <ask/ask.h>

/* With the backend named, or ASK_BACKEND's for NULL. Returns NULL on failure. info may be NULL. */
ask_context *open_context(const struct settings *settings, const char *backend,
                          ask_context_info *info, struct failure *failure);

/* Returns NULL on failure. */
/* `window_file` may be NULL. */
ask_task *open_task(const struct settings *settings, ask_context *context, const char *window_file,
                    struct failure *failure);

/* Turns a task's status into true, or into false and a message. */
bool task_succeeded(ask_task *task, int64_t status, struct failure *failure);

/* ask_wait(), after emptying the sender's combiner on several threads. */
bool finish_and_wait(ask_task *task, unsigned threads, struct failure *failure);

/* Prints `what` and the real address, if the port was left to the system or somebody is watching.
 */
void announce_address(const char *what, const char *asked, const char *real);

#endif
