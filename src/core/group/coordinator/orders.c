#include "core/group/coordinator/orders.h"

static void send_order(const struct orders *self, uint32_t rank, struct message_order order) {
  roster_send(self->roster, rank, &(struct message){.type = MESSAGE_ORDER, .order = order});
}

void orders_give(struct orders *self, struct message_order order) {
  order.heard_by_all = self->log.last;
  order.number = self->log.last + 1;
  EACH_RANK (each, self->roster)
    order.heard_by_all = MIN(order.heard_by_all, each->standing.orders);
  if (!order_log_add(&self->log, &order)) {
    fail_no_memory(self->roster->failure);
    return;
  }
  for (uint32_t rank = 0; rank < self->roster->terms.ranks; rank++)
    send_order(self, rank, order);
}

/* A rank that has heard the order does not ask, so the order is still in the log. */
void orders_redo(struct orders *self, const struct message_redo *redo) {
  for (const struct logged_order *each = self->log.orders; each; each = each->next)
    if (each->order.kind == ORDER_REDO && each->order.redo.sequence == redo->sequence &&
        !each->order.redo.range.end == !redo->range.end)
      return;
  orders_give(self, (struct message_order){.kind = ORDER_REDO, .redo = *redo});
}

/* Where a rank's log begins, all have heard what came before. So a gap does no harm. */
void orders_recall(struct orders *self, const struct message_order *order) {
  if (order->number > self->log.last && !order_log_add(&self->log, order))
    fail_no_memory(self->roster->failure);
}

static void repeat_unheard(const struct orders *self) {
  const struct roster *roster = self->roster;
  for (const struct logged_order *logged = self->log.orders; logged; logged = logged->next) {
    for (uint32_t rank = 0; rank < roster->terms.ranks; rank++) {
      bool is_unheard = logged->order.number > roster->ranks[rank].standing.orders;
      MARK_IF(is_unheard, "move: a rank has missed an order");
      if (is_unheard)
        send_order(self, rank, logged->order);
    }
  }
}

void orders_move_if_halted(struct orders *self) {
  struct message_order order = {.kind = ORDER_MOVE,
                                .move = {0, self->roster->terms.resumes != 0, {NEVER, NEVER}}};
  EACH_RANK (each, self->roster) {
    if (self->has_moved || !each->standing.is_halted)
      return;
    order.move.last_in_switch = MAX(order.move.last_in_switch, each->standing.last_in_switch);
    for (size_t lane = 0; lane < LANES; lane++)
      order.move.first_chunks[lane] =
          MIN(order.move.first_chunks[lane], each->standing.oldest_chunks[lane]);
  }
  self->has_moved = true;
  if (order.move.has_lost_switch)
    repeat_unheard(self);
  orders_give(self, order);
}
