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
};

static inline int frame_is_of_task(unsigned type) {
  return type == FRAME_ROWS || type == FRAME_FULL_ROW || type == FRAME_PROBE ||
         type == FRAME_ROWS_ACK || (type >= FRAME_PROBE_ACK && type <= LAST_FRAME_TYPE);
}

static inline unsigned checksum_of_sums(unsigned long long sum, unsigned long long sum_of_sums) {
  unsigned long long mixed = sum * 0x9E3779B97F4A7C15 + sum_of_sums;
  return (unsigned)((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> 32);
}

#endif
