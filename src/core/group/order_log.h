/* The latest of a group's orders, which some rank may not have heard. The ranks keep them too, for
 * a coordinator that takes over. */
#ifndef ASK_GROUP_ORDER_LOG_H
#define ASK_GROUP_ORDER_LOG_H

#include "core/base/containers.h"
#include "core/wire/messages/group_messages.h"

#include <stdlib.h>

struct logged_order {
  struct message_order order;
  struct logged_order *prev, *next;
};

struct order_log {
  struct logged_order *orders;
  uint64_t last; /* The number of the last. */
};

static inline void order_log_forget(struct order_log *log, uint64_t up_to) {
  while (log->orders && log->orders->order.number <= up_to) {
    struct logged_order *oldest = log->orders;
    DL_DELETE(log->orders, oldest);
    free(oldest);
  }
}

/* Fails only without memory. */
static inline bool order_log_add(struct order_log *log, const struct message_order *order) {
  order_log_forget(log, order->heard_by_all);
  struct logged_order *logged = malloc(sizeof *logged);
  if (!logged)
    return false;
  logged->order = *order;
  DL_APPEND(log->orders, logged);
  log->last = order->number;
  return true;
}

static inline void order_log_free(struct order_log *log) {
  order_log_forget(log, NEVER);
}

#endif
