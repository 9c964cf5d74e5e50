/* Opens a group for the ranks of a communicator: at their switch, or else at their rank 0. */
#ifndef ASK_MPI_MEETING_H
#define ASK_MPI_MEETING_H

#include <ask/allreduce.h>
#include <mpi.h>

enum { CAUSE_SIZE = 512 };

struct placement {
  int rank, ranks, hosts;
  bool is_on_host_of_rank_0;
};

/* Collective. All ranks get a group, or all get NULL and the same cause. */
ask_group *meeting_open(MPI_Comm comm, const struct placement *placement, char cause[CAUSE_SIZE]);
/* Close the groups first. */
void meeting_close_all(void);

#endif
