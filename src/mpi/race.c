#include "race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* libask must win each round by this factor, so that noise seldom takes a call from MPI. */
#define MARGIN 1.1
enum { ROUNDS = 3 };

static int run_in_mpi(const struct reduction *call) {
  MPI_Comm comm = call->communicator->comm;
  int count = (int)call->count;
  return call->collective == ASK_ALLREDUCE
             ? PMPI_Allreduce(call->in, call->out, count, call->datatype, call->op, comm)
             : PMPI_Reduce(call->in, call->out, count, call->datatype, call->op, call->root, comm);
}

static double highest(const struct reduction *call, double own) {
  PMPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_MAX, call->communicator->comm);
  return own;
}

/* The slowest rank's. */
static double seconds_of(int (*run)(const struct reduction *), const struct reduction *call,
                         unsigned repeats) {
  double began = PMPI_Wtime();
  int status = 0;
  for (unsigned i = 0; i < repeats && !status; i++)
    status = run(call);
  return highest(call, status ? INFINITY : PMPI_Wtime() - began);
}

bool race_is_won_by_libask(const struct reduction *model, unsigned repeats) {
  size_t bytes = reduction_bytes(model);
  bool is_in_place = model->in == MPI_IN_PLACE;
  size_t size = is_in_place ? bytes : 2 * bytes;
  char *scratch = malloc(size);
  struct reduction call = *model;
  if (scratch) {
    explicit_bzero(scratch, size); /* No first touch is on the clock. */
    call.out = scratch;
    call.in = is_in_place ? MPI_IN_PLACE : scratch + bytes;
  }
  bool is_ahead = highest(&call, !scratch) == 0 && seconds_of(reduction_run, &call, 1) < INFINITY;
  for (int round = 0; round < ROUNDS && is_ahead; round++) {
    double in_mpi = seconds_of(run_in_mpi, &call, repeats);
    is_ahead = seconds_of(reduction_run, &call, repeats) * MARGIN < in_mpi;
  }
  free(scratch);
  return is_ahead;
}
