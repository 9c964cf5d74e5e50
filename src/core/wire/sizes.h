/* What software pipelines add to the numbers that they share with P4. It needs no C library, so
 * that the XDP program can include it. */
#ifndef ASK_WIRE_SIZES_H
#define ASK_WIRE_SIZES_H

#include "core/wire/frames.h"

enum {
  SEAL_SIZE = 28,       /* What a sealed frame has more. */
  MIN_PATH_LIMIT = 548, /* What every IPv4 path carries. */
  MIN_FRAME_LIMIT = MIN_PATH_LIMIT - SEAL_SIZE,
  MAX_FRAME_SIZE = 16384,
  LAST_FRAME_TYPE = FRAME_READ_VALUES,

  ROW_SEQ_AT = 0,
  ROW_EPOCH_AT = 4,
  ROW_BITMAP_AT = 8,
  MAX_ROW_SIZE = FULL_ROW_SIZE,

  PROBE_SIZE = 4,  /* The size of the frame that was sent. */
  RANGE_SIZE = 12, /* First cell, end cell, and the largest reply. */

  /* Beside the size of a value, in a read's reply: the range is followed by the sum of the digest's
   * terms for the values that a minimum or a maximum has discarded there. */
  READ_HAS_DISCARDED = 0x100,
  DISCARDED_SIZE = 8,

  CELL_WAYS = 4, /* The groups that a key of a packed row may try. */
  LARGEST_WINDOW = 1 << 16,
  /* Two fields of two bits lie above a packed row's epoch. The first is 0 for the lease's layout,
   * or 1 + width / 2 for a row whose groups all have one width. The second halves the size of
   * values. */
  ROW_WIDTH_SHIFT = 27,
  ROW_HALVINGS_SHIFT = 29,
  ROW_FORM_MASK = 0xF << ROW_WIDTH_SHIFT,
};

/* The bitmap of a full row of groups of this width. */
static inline unsigned heads_of_width(unsigned width) {
  return width == 1 ? 0xFFFFFFFF : width == 2 ? 0x55555555 : 0x11111111;
}

static inline unsigned row_value_size(unsigned epoch) {
  return epoch >> ROW_HALVINGS_SHIFT & 2 ? 1 : epoch >> ROW_HALVINGS_SHIFT & 1 ? 2 : 4;
}

/* The last 32 rows that a channel's ACKs have covered. Each frame of ACKs repeats them, so that a
 * lost one is not taken for congestion. */
struct recent_acks {
  unsigned first, mask;
};

static inline void recent_acks_add(struct recent_acks *recent, unsigned seq) {
  unsigned past_end = seq - recent->first - 31;
  if (!recent->mask || (int)past_end > 0) {
    recent->mask = past_end < 32 ? recent->mask >> past_end : 0;
    recent->first += past_end;
  }
  if (seq - recent->first < 32)
    recent->mask |= 1U << (seq - recent->first);
}

static inline int frame_is_of_task(unsigned type) {
  return type == FRAME_ROWS || type == FRAME_FULL_ROW || type == FRAME_PROBE ||
         type == FRAME_ROWS_ACK || (type >= FRAME_PROBE_ACK && type <= LAST_FRAME_TYPE);
}

static inline unsigned checksum_of_sums(unsigned long long sum, unsigned long long sum_of_sums) {
  unsigned long long mixed = sum * 0x9E3779B97F4A7C15 + sum_of_sums;
  return (unsigned)((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> 32);
}

#endif
