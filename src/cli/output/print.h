/* Writes the totals on many threads. */
#ifndef ASK_CLI_OUTPUT_PRINT_H
#define ASK_CLI_OUTPUT_PRINT_H

#include "cli/output/destination.h"
#include "cli/output/line.h"
#include "cli/output/totals.h"

/* Refuses the first key that the format cannot hold. */
bool check_keys(const struct totals *totals, const struct line_style *style, unsigned threads,
                struct failure *failure);

/* Sets *formulas to the number of keys that were escaped. Does not commit the destination. */
bool print_totals(struct destination *destination, const struct totals *totals,
                  const struct line_style *style, unsigned threads, uint64_t *formulas,
                  struct failure *failure);

#endif
