/* Calls that some ranks have posted. One begins once all have, so the order of beginning is the
 * same for all, and no call holds a slot while it waits for a rank. */
#ifndef ASK_GROUP_COORDINATOR_PROPOSALS_H
#define ASK_GROUP_COORDINATOR_PROPOSALS_H

#include "core/group/coordinator/orders.h"

#include <ask/allreduce.h>

struct proposals {
  struct orders *orders;

  struct proposal *waiting; /* The oldest first. */
  struct named_proposals *by_name;
  uint32_t pending[ASK_MAX_RANKS]; /* By rank. */
};

/* These two may fail the group. */
void proposals_add(struct proposals *self, uint32_t rank, const struct message_post *post);
void proposals_check_timeout(struct proposals *self);
void proposals_free(struct proposals *self);

#endif
