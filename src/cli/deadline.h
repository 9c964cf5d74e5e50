/* --deadline for the whole process. The library ends the task in time, but cannot wake a thread
 * that waits for a pipe, a terminal or a disk. */
#ifndef ASK_CLI_DEADLINE_H
#define ASK_CLI_DEADLINE_H

#include "cli/failure.h"

/* Ends the process shortly after the deadline, if it has not ended by itself. 0 means none. */
void deadline_start(uint64_t milliseconds);

/* Fails once it has passed. */
bool deadline_check(struct failure *failure);

/* The work is done, so a process that is ended from now on has succeeded. */
void deadline_met(void);

#endif
