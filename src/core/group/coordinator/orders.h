/* What a coordinator tells all ranks to do, in one order. */
#ifndef ASK_GROUP_COORDINATOR_ORDERS_H
#define ASK_GROUP_COORDINATOR_ORDERS_H

#include "core/group/coordinator/roster.h"
#include "core/group/order_log.h"

struct orders {
  const struct roster *roster;
  struct order_log log;
  bool has_moved;
};

/* These may fail the group. */
void orders_give(struct orders *self, struct message_order order);
/* Every rank of an allreduce has the same doubts, so only the first to tell makes an order. */
void orders_redo(struct orders *self, const struct message_redo *redo);
/* Takes one that a rank has had from the coordinator before. */
void orders_recall(struct orders *self, const struct message_order *order);
/* Once all ranks have halted: moves the group to its hosts. */
void orders_move_if_halted(struct orders *self);

#endif
