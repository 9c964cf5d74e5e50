/* A file of windows that an earlier run may have begun. */
#ifndef ASK_CLI_OUTPUT_WINDOW_LOG_H
#define ASK_CLI_OUTPUT_WINDOW_LOG_H

#include "cli/output/destination.h"
#include "cli/output/line.h"

/* Cuts off a last row that is torn, and updates the status. Refuses a file that does not begin as
 * this style's rows would. */
bool window_log_resume(struct destination *log, const struct line_style *style,
                       struct failure *failure);

#endif
