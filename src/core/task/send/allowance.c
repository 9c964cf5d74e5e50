#include "core/task/send/allowance.h"

#include "core/agg/op.h"

void allowance_init(struct allowance *allowance, ask_layout layout, ask_op op, uint32_t senders) {
  bool can_overflow = layout.cell_bits == 32 && op_arithmetic(op) == ASK_OP_SUM;
  *allowance = (struct allowance){can_overflow ? INT32_MAX / senders : 0, {0}};
}

uint32_t allowance_largest_value(const struct allowance *allowance) {
  return allowance->per_slot ? MAX(allowance->per_slot / 16, 1) : INT32_MAX;
}

void allowance_renew(struct allowance *allowance) {
  memset(allowance->spent, 0, sizeof allowance->spent);
}

bool allowance_charge(struct allowance *allowance, const struct geometry *geometry,
                      const uint8_t *row) {
  if (!allowance->per_slot)
    return true;
  struct allowance charged = *allowance;
  const uint8_t *in = row + ROW_HEADER_SIZE;
  for (uint32_t bits = load_be32(row + ROW_BITMAP_AT); bits; bits &= bits - 1, in += 4) {
    unsigned slot = __builtin_ctz(bits);
    in += 4 * geometry_width_at(geometry, slot);
    charged.spent[slot] += (uint32_t)magnitude((int32_t)load_be32(in));
    MARK_IF(charged.spent[slot] > allowance->per_slot, "sender: allowance used up");
    if (charged.spent[slot] > allowance->per_slot)
      return false;
  }
  *allowance = charged;
  return true;
}
