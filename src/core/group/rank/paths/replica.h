/* A rank's claim to one of the copies that a device makes of each result for its port. It tries
 * them in turn, since other ranks may be behind the same port. */
#ifndef ASK_GROUP_RANK_PATHS_REPLICA_H
#define ASK_GROUP_RANK_PATHS_REPLICA_H

#include "core/net/node.h"
#include "core/wire/messages/group_messages.h"

struct replica_claim {
  bool is_wanted;
  uint32_t number;
  uint64_t asked_at, pause, deadline;
};

struct replica_claim replica_claim_of(uint64_t now, uint64_t timeout);
/* Returns whether the rank has one, or needs none. Says in `loss` why it will get none. */
bool replica_step(struct replica_claim *claim, struct node *node, struct actor *owner,
                  const struct pool_place *place, struct failure *loss);
void replica_on_answer(struct replica_claim *claim, const struct frame *answer);

#endif
