/* Whether libask or MPI does a call. Each choice follows from what all ranks have in common: the
 * job, the placement, the calls so far, and what they have agreed on in earlier blocking calls.
 * Opening a group blocks, so MPI keeps MPI_Iallreduce until its communicator has one. Ranks that
 * disagree on a call get libask's error only if it takes the call in all of them. */
#ifndef ASK_MPI_POLICY_H
#define ASK_MPI_POLICY_H

#include "reduction.h"

/* In this job, no shorter call is taken or counted. MPI may need only a quarter of a microsecond
 * for one, so the wrappers look here before they do anything else. */
extern MPI_Count policy_fewest_elements;

/* Collective. Opens a new communicator's group if MPI_Iallreduce, which cannot, may come first. */
void policy_welcome(MPI_Comm comm);
/* Completes the reduction's terms if so. A blocking call may first open the group, or time it. */
bool policy_takes(struct reduction *call, MPI_Comm comm, bool may_block);

#endif
