#ifndef ASK_CLI_OUTPUT_TOP_H
#define ASK_CLI_OUTPUT_TOP_H

#include "cli/output/totals.h"

/* Fills the entries with copies of the task's `limit` largest totals: descending, ties by key. */
bool totals_keep_top(struct totals *totals, uint64_t limit, struct failure *failure);

#endif
