/* Gives a group's ranks their places. The root's members are the leaves and the ranks that are
 * behind none, in the order of their lowest rank. */
#ifndef ASK_GROUP_COORDINATOR_FORMATION_H
#define ASK_GROUP_COORDINATOR_FORMATION_H

#include "core/group/coordinator/pool_lease.h"
#include "core/group/coordinator/roster.h"

struct formation {
  bool is_formed;
  bool is_interleaved; /* Some leaf's ranks are not consecutive, so the switches' tree reorders. */
  struct pool_lease lease;
};

/* Once all ranks are ready: sends each its terms, or fails the group. */
void formation_form(struct formation *formation, const struct roster *roster);
void formation_free(struct formation *formation);

#endif
