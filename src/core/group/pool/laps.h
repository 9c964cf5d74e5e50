/* What every pool makes of a frame's lap, given its cell's. It needs no C library, so that the XDP
 * program can include it. */
#ifndef ASK_GROUP_POOL_LAPS_H
#define ASK_GROUP_POOL_LAPS_H

#include <stdbool.h>

/* A new cell is whole, in the lap before the first. */
#define LAP_OF_NEW_CELL (~0U)

static inline bool lap_may_begin(unsigned lap, unsigned cell_lap, bool is_whole) {
  return lap == cell_lap + 1 && is_whole;
}

/* `has_given` is of the member, in the cell's lap. */
static inline bool lap_lacks_chunk(unsigned lap, unsigned cell_lap, bool has_given) {
  return lap == cell_lap + 1 || (lap == cell_lap && !has_given);
}

#endif
