#ifndef ASK_CLI_OUTPUT_SORT_H
#define ASK_CLI_OUTPUT_SORT_H

#include "cli/output/totals.h"

/* Sorts in place by the keys' bytes, as memcmp() does, with a key before its extensions. */
void sort_entries(struct entry *entries, size_t count, unsigned threads);

#endif
