/* Writes the totals on many threads: all of them, or as near to nothing as the file allows. */
#ifndef ASK_CLI_OUTPUT_PRINT_H
#define ASK_CLI_OUTPUT_PRINT_H

#include "cli/output/line.h"
#include "cli/output/totals.h"

/* Refuses the first key that the format cannot hold. */
bool check_keys(const struct totals *totals, const struct line_style *style, unsigned threads,
                struct failure *failure);

/* After a failure, a regular file is cut back to the size it had. */
bool print_totals(int fd, const struct totals *totals, const struct line_style *style,
                  unsigned threads, struct failure *failure);

#endif
