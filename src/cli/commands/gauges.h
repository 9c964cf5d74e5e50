/* One window's rows as gauges for Prometheus: one for each aggregate, with the keys as labels. */
#ifndef ASK_CLI_COMMANDS_GAUGES_H
#define ASK_CLI_COMMANDS_GAUGES_H

#include "cli/output/result.h"

#include <ask/window.h>
#include <stdio.h>

/* Copies the rows with the largest first aggregate that make at most `most_series`. NULL on
 * failure. */
struct gauges *gauges_new(const ask_window *window, const struct result *result,
                          const struct line_style *style, uint64_t most_series,
                          struct failure *failure);
/* Accepts NULL. */
void gauges_free(struct gauges *self);
/* In Prometheus's text format. */
void gauges_write(const struct gauges *self, FILE *out);

#endif
