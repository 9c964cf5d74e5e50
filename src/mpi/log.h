/* The shim's lines on standard error, which look like the library's and follow ASK_LOG. */
#ifndef ASK_MPI_LOG_H
#define ASK_MPI_LOG_H

#include <ask/ask.h>

enum mpi_call { CALL_ALLREDUCE, CALL_REDUCE, CALL_IALLREDUCE, CALL_KINDS };

void log_open(void);
__attribute__((format(printf, 2, 3))) void log_line(ask_log_level level, const char *format, ...);

bool log_counts_calls(void);
/* Returns `is_taken`. */
bool log_count(enum mpi_call call, bool is_taken);
void log_report(int rank);

#endif
