/* Writes the result. None of these commits the destination. */
#ifndef ASK_CLI_OUTPUT_PRINT_H
#define ASK_CLI_OUTPUT_PRINT_H

#include "cli/output/destination.h"
#include "cli/output/result.h"
#include "cli/output/sorter.h"

/* Refuses the first text that the format cannot hold. */
bool check_result(const struct result *result, const struct line_style *style,
                  struct failure *failure);

/* These two add to *formulas as line_write() does. The rows are written on many threads. */
bool print_header(struct destination *destination, const struct line_style *style,
                  uint64_t *formulas, struct failure *failure);
bool print_result(struct destination *destination, const struct result *result,
                  const struct line_style *style, uint64_t *formulas, struct failure *failure);

bool print_sorted(struct destination *destination, struct sorter *lines, struct failure *failure);

#endif
