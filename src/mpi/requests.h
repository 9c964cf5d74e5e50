/* libask's calls as generalized requests. libask's thread moves the data, but may not call MPI at
 * every thread level, so a thread that waits or tests tells MPI which calls have ended. */
#ifndef ASK_MPI_REQUESTS_H
#define ASK_MPI_REQUESTS_H

#include "reduction.h"

/* Returns an MPI error code, as do the last two. */
int request_start(const struct reduction *reduction, MPI_Request *handle);
/* Completes those whose calls have ended. Whether any is left. */
bool requests_advance(void);

/* Each takes what MPI's wait or test returned, for one request or for `count` statuses, and raises
 * the error of a failed call among them. MPI itself would not know its communicator. */
int requests_check_one(int code);
int requests_check_many(int code, int count, MPI_Status *statuses);

#endif
