#include "core/group/coordinator/redo_orders.h"

#include <ask/allreduce.h>

struct redo_order {
  uint64_t sequence;
  uint32_t askers;
  struct redo_order *prev, *next;
};

static bool is_first_to_ask(struct redo_orders *self, const struct roster *roster,
                            uint64_t sequence) {
  struct redo_order *order;
  DL_SEARCH_SCALAR(self->given, order, sequence, sequence);
  bool is_first = !order;
  if (is_first) {
    if (self->count == ASK_MAX_PENDING_CALLS || !(order = calloc(1, sizeof *order))) {
      fail_no_memory(roster->failure);
      return false;
    }
    order->sequence = sequence;
    DL_APPEND(self->given, order);
    self->count++;
  }
  if (++order->askers == roster->terms.ranks) {
    DL_DELETE(self->given, order);
    self->count--;
    free(order);
  }
  return is_first;
}

void redo_orders_take(struct redo_orders *self, const struct roster *roster, uint32_t from,
                      const struct message_redo *redo) {
  if (!redo->is_of_root && !is_first_to_ask(self, roster, redo->sequence))
    return;
  for (uint32_t rank = 0; rank < roster->terms.ranks; rank++)
    if (rank != from || redo->range.end)
      roster_send(roster, rank, &(struct message){.type = MESSAGE_REDO, .redo = *redo});
}

void redo_orders_free(struct redo_orders *self) {
  struct redo_order *order, *following;
  DL_FOREACH_SAFE (self->given, order, following) {
    free(order);
  }
  *self = (struct redo_orders){0};
}
