/* The scanners for x86-64. */
#ifndef ASK_CLI_RECORDS_SCAN_X86_H
#define ASK_CLI_RECORDS_SCAN_X86_H

#include "cli/records/scanner.h"

extern const struct scanner scanner_avx2, scanner_avx512;

#endif
