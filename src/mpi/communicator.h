/* What the shim keeps for each communicator, as one of its attributes. */
#ifndef ASK_MPI_COMMUNICATOR_H
#define ASK_MPI_COMMUNICATOR_H

#include "meeting.h"

#include <stdatomic.h>

enum { SIZE_CLASSES = 64 };

/* Of the blocking calls of one collective whose bytes lie between two powers of two. */
struct history {
  uint64_t calls;
  double began;
  enum { WINNER_UNKNOWN, WINNER_MPI, WINNER_LIBASK } winner;
};

/* MPI has the threads of a rank take turns at a communicator's collectives, so only what a request
 * touches is atomic. */
struct communicator {
  struct communicator *prev, *next;
  _Atomic(MPI_Comm) comm; /* MPI_COMM_NULL once it is freed, which its requests outlive. */
  atomic_int holders, error_code;
  struct placement placement;
  ask_group *group;
  char cause[CAUSE_SIZE]; /* Of a failure to open the group. */
  struct history histories[ASK_REDUCE_TO_ROOT + 1][SIZE_CLASSES];
  uint64_t last_pass; /* In which one of its requests was found to be under way. */
};

void communicators_open(void);
void communicators_close(void);

/* NULL, in all of its ranks, for one whose calls libask cannot take. It never communicates. */
struct communicator *communicator_of(MPI_Comm comm);
void communicator_hold(struct communicator *self);
void communicator_release(struct communicator *self);

/* Collective, and blocks, the first time. Whether there is a group. */
bool communicator_open_group(struct communicator *self);
/* An MPI error code whose string is the cause of the group's failure. */
int communicator_error(struct communicator *self);
/* Calls the handler, and returns the code. */
int communicator_raise(MPI_Comm comm, int code);

#endif
