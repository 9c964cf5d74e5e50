#ifndef ASK_CLI_COMMANDS_COMMANDS_H
#define ASK_CLI_COMMANDS_COMMANDS_H

#include "cli/settings.h"

/* reduce, wordcount, send and recv: one task, in which the process sends, receives or both. */
bool run_job(const struct settings *settings, struct failure *failure);
bool run_allreduce(const struct settings *settings, struct failure *failure);
bool run_switch(const struct settings *settings, struct failure *failure);
bool run_top(const struct settings *settings, struct failure *failure);
bool run_conform(const struct settings *settings, struct failure *failure);
bool run_info(const struct settings *settings, struct failure *failure);
bool run_bench(const struct settings *settings, struct failure *failure);
bool run_keygen(const struct settings *settings, struct failure *failure);

#endif
