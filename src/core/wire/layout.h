/* How a row's 32 slots are grouped. Singles come first, then pairs, then quads. In a bitmap, a
 * group is the bit of its first slot. */
#ifndef ASK_WIRE_LAYOUT_H
#define ASK_WIRE_LAYOUT_H

#include "core/base/base.h"
#include "core/wire/frames.h"

#include <ask/backend.h>

enum { WIDTHS = 3, MAX_CELLS = 1 << 24 };

#define LAYOUT_WIDE ((ask_layout){.singles = 8, .pairs = 4, .quads = 4, .cell_bits = 64})
#define LAYOUT_PAPER                                                                               \
  ((ask_layout){.singles = PAPER_SINGLES,                                                          \
                .pairs = PAPER_PAIRS,                                                              \
                .cell_bits = PAPER_CELL_BITS,                                                      \
                .full_rows = true})

/* Indexed by width / 2. */
struct geometry {
  unsigned groups[WIDTHS];
  unsigned first_slot[WIDTHS];
  uint32_t heads[WIDTHS];
  uint32_t all_heads;
};

bool layout_valid(ask_layout layout);
/* Reads "wide", "paper" or "SINGLES/PAIRS/QUADS". */
bool layout_parse(ask_layout *layout, const char *text);
struct geometry geometry_of(ask_layout layout);
/* Of rows that have only singles, only pairs, and only quads. */
extern const struct geometry uniform_geometries[WIDTHS];

static inline unsigned geometry_width_at(const struct geometry *geometry, unsigned slot) {
  return slot < geometry->first_slot[1] ? 1 : slot < geometry->first_slot[2] ? 2 : 4;
}

/* Without a flag that old CPUs would not survive, GCC's builtin is a call. */
static inline unsigned count_bits(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return ((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56;
}

/* The bytes that the bitmap's groups take when each key is followed by a value of this size. */
static inline size_t geometry_packed_size(const struct geometry *geometry, uint32_t bitmap,
                                          unsigned value_size) {
  const uint32_t *heads = geometry->heads;
  uint32_t key_parts = (bitmap & heads[0]) | (bitmap & heads[1]) * 3 | (bitmap & heads[2]) * 15;
  return 4 * count_bits(key_parts) + value_size * count_bits(bitmap);
}

#endif
