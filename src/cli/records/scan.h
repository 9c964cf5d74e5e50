/* The portable scanner, and the choice among the vector levels. */
#ifndef ASK_CLI_RECORDS_SCAN_H
#define ASK_CLI_RECORDS_SCAN_H

#include "cli/records/scanner.h"

/* By the names of ask_context_info.simd. NULL if this CPU cannot run it. */
const struct scanner *scanner_find(const char *name);

extern const struct scanner scanner_portable;

#endif
