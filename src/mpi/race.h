/* Times MPI against libask. */
#ifndef ASK_MPI_RACE_H
#define ASK_MPI_RACE_H

#include "reduction.h"

/* Collective. Both do a call like this one on zeros, `repeats` times a round, and all ranks get the
 * same answer. The communicator must have its group, and the count must fit an int. */
bool race_is_won_by_libask(const struct reduction *model, unsigned repeats);

#endif
