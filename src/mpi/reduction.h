/* One of MPI's reductions, and the same in libask's terms. */
#ifndef ASK_MPI_REDUCTION_H
#define ASK_MPI_REDUCTION_H

#include "communicator.h"
#include "staging.h"

enum family { OTHER, SIGNED, UNSIGNED, BITS, FLOATING };

struct reduction {
  ask_collective collective;
  const void *in; /* Or MPI_IN_PLACE. */
  void *out;
  MPI_Count count;
  MPI_Datatype datatype;
  MPI_Op op;
  int root;

  struct communicator *communicator;
  enum family family;
  ask_type type;
  ask_reduction operation;
};

/* Fills in the last three. False if libask cannot do the call, or MPI should refuse it. */
bool reduction_translate(struct reduction *self);
size_t reduction_bytes(const struct reduction *self);

/* These two return an ask_status. The caller ends the staging once it has closed the call. */
int reduction_start(const struct reduction *self, ask_call **call, struct staging *staging);
int reduction_run(const struct reduction *self);

#endif
