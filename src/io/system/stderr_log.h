/* The log of a context that names none. Standard error may block for ever, and its flags are not
 * ours to change, so a thread writes the lines, and lives only while there are some. */
#ifndef ASK_IO_SYSTEM_STDERR_LOG_H
#define ASK_IO_SYSTEM_STDERR_LOG_H

#include <ask/ask.h>

/* Drops the line if too many wait, and says so once they have been written. */
void log_to_stderr(void *user, ask_log_level level, const char *message);

/* For pthread_atfork(). */
void stderr_log_before_fork(void);
void stderr_log_after_fork(bool in_child);

#endif
