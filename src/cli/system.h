/* Threads, the clock, descriptors and whole writes. */
#ifndef ASK_CLI_SYSTEM_H
#define ASK_CLI_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

#define MAX_THREADS 1024

/* The cores that this process may run on. */
unsigned core_count(void);

/* Runs work(shared) on up to `threads` threads, the caller's among them, and waits for all. Fewer
 * run if the system refuses more, so each must take work until none is left. */
void run_parallel(unsigned threads, void *(*work)(void *), void *shared);

double monotonic_seconds(void);

/* Each peer takes a descriptor, and the usual soft limit is 1,024. */
void raise_descriptor_limit(void);

/* Returns the bytes written. If they are fewer, errno says why. */
size_t write_fully(int fd, const void *bytes, size_t size);

/* Writes a line of two parts to standard error, or drops it if that is full. Safe in a signal
 * handler. */
void say_without_waiting(const char *start, const char *rest);

#endif
