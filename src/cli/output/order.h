/* --sort and --top. Each row becomes its line, behind bytes that sort as the row should. */
#ifndef ASK_CLI_OUTPUT_ORDER_H
#define ASK_CLI_OUTPUT_ORDER_H

#include "cli/output/result.h"
#include "cli/output/sorter.h"

struct order {
  bool by_key;
  uint64_t top; /* Rows with the largest first aggregate, or UINT64_MAX for all. */
};

/* Returns a finished sorter of the lines, or NULL. Adds to *formulas as line_write() does. */
struct sorter *order_result(const struct result *result, const struct line_style *style,
                            struct order order, struct sort_room *room, uint64_t *formulas,
                            struct failure *failure);

#endif
