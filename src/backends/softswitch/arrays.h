/* One copy of a lease's aggregator arrays. A cell is a group's key parts as they travel, and a
 * 64-bit value. Each width has a plane of its own, so that unused widths take no memory or cache.
 * In it, the cells that share an index lie together. */
#ifndef ASK_SOFTSWITCH_ARRAYS_H
#define ASK_SOFTSWITCH_ARRAYS_H

#include "core/base/pages.h"
#include "core/wire/frame.h"

enum { MAX_LINE_SIZE = 12 * ROW_SLOTS };

struct arrays {
  struct geometry geometry;
  ask_op op;
  bool narrow; /* Sums wrap at 32 bits, unnoticed, as on a Tofino. */
  unsigned ways;
  uint32_t cells;
  uint32_t line_size; /* Of all the cells at one index. */
  uint32_t strides[WIDTHS];
  struct pages planes[WIDTHS];
  struct pages occupied; /* A bitmap for each index, so that a drain skips the blanks. */
};

bool arrays_init(struct arrays *arrays, const ask_lease *lease);
void arrays_free(struct arrays *arrays);

/* Returns what row_size() would. */
size_t arrays_prefetch(const struct arrays *arrays, const uint8_t *row, const uint8_t *end);
/* Adds what it can of a packed row, and copies the other groups to *left, which it advances.
 * Returns their bitmap. */
uint32_t arrays_aggregate(struct arrays *arrays, const uint8_t *row, uint8_t **left);

struct reading {
  uint32_t next; /* The index after those that it covers. */
  uint32_t value_size;
  size_t size;
};

/* Writes the occupied cells from `first` on, as far as they fit. */
struct reading arrays_read(const struct arrays *arrays, uint32_t first, uint32_t end, uint8_t *out,
                           size_t room);
/* Reads the keys or the values of the cells that a full row names, into its values, or clears them.
 */
void arrays_drain_full_row(struct arrays *arrays, uint8_t type, uint8_t *row);
void arrays_clear(struct arrays *arrays, uint32_t first, uint32_t end);

#endif
