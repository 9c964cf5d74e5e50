/* Keeps 32-bit sums from overflowing in a switch that cannot notice. Each of N senders may put
 * INT32_MAX / N of magnitude into a slot in a round. */
#ifndef ASK_TASK_SEND_ALLOWANCE_H
#define ASK_TASK_SEND_ALLOWANCE_H

#include "core/wire/frame.h"

struct allowance {
  uint32_t per_slot; /* 0 where the cells need no such care. */
  uint32_t spent[ROW_SLOTS];
};

void allowance_init(struct allowance *allowance, ask_layout layout, ask_op op, uint32_t senders);
/* Larger values go in records, so that a few of them do not use up a slot. */
uint32_t allowance_largest_value(const struct allowance *allowance);
void allowance_renew(struct allowance *allowance);
/* Returns whether the switch may absorb the packed row. */
bool allowance_charge(struct allowance *allowance, const struct geometry *geometry,
                      const uint8_t *row);

#endif
