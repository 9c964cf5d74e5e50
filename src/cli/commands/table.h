/* From the command line and a task's columns to how its input is read. */
#ifndef ASK_CLI_COMMANDS_TABLE_H
#define ASK_CLI_COMMANDS_TABLE_H

#include "cli/records/dialect.h"
#include "cli/settings.h"

#include <ask/table.h>

/* The dialect borrows from both. */
bool describe_input(struct dialect *dialect, const struct settings *settings, ask_task *task,
                    struct failure *failure);

bool get_column(ask_task *task, size_t index, ask_column_info *column);
/* Whether its function is either of the two. */
bool computes(const ask_column_info *column, const char *one, const char *other);
/* Returns value_count if there is none. */
size_t value_named(const struct dialect *dialect, const char *name, size_t size);

#endif
