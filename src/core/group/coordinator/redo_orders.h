/* Passes on what ranks say of a call's result. Every rank of an allreduce has the same doubts, so
 * only the first to tell makes an order. */
#ifndef ASK_GROUP_COORDINATOR_REDO_ORDERS_H
#define ASK_GROUP_COORDINATOR_REDO_ORDERS_H

#include "core/group/coordinator/roster.h"

struct redo_orders {
  struct redo_order *given; /* That some rank has yet to ask for. */
  size_t count;
};

/* It may fail the group. */
void redo_orders_take(struct redo_orders *self, const struct roster *roster, uint32_t from,
                      const struct message_redo *redo);
void redo_orders_free(struct redo_orders *self);

#endif
