/* Times MPI against libask. */
#ifndef ASK_MPI_RACE_H
#define ASK_MPI_RACE_H

#include "reduction.h"

/* libask wins below this, so that noise seldom takes a call from MPI. */
#define WINNING_RATIO 0.9

/* Collective. Both do a call like this one on zeros, `repeats` times a round, until libask loses
 * one. All ranks get the same ratio of libask's time to MPI's in the last, which may be infinite.
 * The communicator must have its group, and the count must fit an int. */
double race_run(const struct reduction *model, unsigned repeats);

#endif
