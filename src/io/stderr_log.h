/* The log of a context that names none. */
#ifndef ASK_IO_STDERR_LOG_H
#define ASK_IO_STDERR_LOG_H

#include <ask/ask.h>

void log_to_stderr(void *user, ask_log_level level, const char *message);

#endif
