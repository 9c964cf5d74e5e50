/* Reads and clears an idle copy, all of its parts together. Each call takes the first part. */
#ifndef ASK_SOFTSWITCH_READOUT_H
#define ASK_SOFTSWITCH_READOUT_H

#include "backends/softswitch/arrays.h"

struct reading {
  uint32_t next; /* The index after those that it covers. */
  uint32_t value_size;
  size_t size;
  uint64_t discarded;
};

/* Writes the occupied cells from `first` on, as far as they fit. */
struct reading copy_read(struct arrays *copy, uint32_t first, uint32_t end, uint8_t *out,
                         size_t room);
/* Puts the keys or the values of the cells that a full row names into its values, or clears them.
 */
void copy_drain_full_row(struct arrays *copy, uint8_t type, uint8_t *row);
void copy_clear(struct arrays *copy, uint32_t first, uint32_t end);

#endif
