/* Gives a group's ranks their places. Those that share memory count as one host. The root's members
 * are the leaves and the hosts that are behind none, in the order of their lowest rank. */
#ifndef ASK_GROUP_COORDINATOR_FORMATION_H
#define ASK_GROUP_COORDINATOR_FORMATION_H

#include "core/group/coordinator/pool_lease.h"
#include "core/group/coordinator/roster.h"
#include "core/group/pool/kernel_set.h"

struct formation {
  struct user_kernels kernels;
  bool is_formed;
  struct pool_lease lease;
};

/* Once all ranks are ready: sends each its terms, or fails the group. */
void formation_form(struct formation *formation, const struct roster *roster);
void formation_free(struct formation *formation);

#endif
