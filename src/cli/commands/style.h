/* From the command line and a task's columns to how its result is written. */
#ifndef ASK_CLI_COMMANDS_STYLE_H
#define ASK_CLI_COMMANDS_STYLE_H

#include "cli/commands/table.h"
#include "cli/output/line.h"
#include "cli/records/header.h"

/* A column that was chosen by its number is named after its heading, if there is one. */
struct result_style {
  struct line_style line;
  char *own_names[MAX_RESULT_COLUMNS];
};

bool describe_output(struct result_style *style, const struct settings *settings, ask_task *task,
                     const struct dialect *dialect, const struct headings *headings,
                     bool for_terminal, struct failure *failure);
void result_style_free(struct result_style *style);

/* Says how many keys were escaped, if any. */
void note_formulas(const struct settings *settings, uint64_t count);

/* Whether the result could have text that its format cannot hold. */
bool result_needs_checking(const struct settings *settings, enum format format,
                           bool has_read_only_tsv);

#endif
