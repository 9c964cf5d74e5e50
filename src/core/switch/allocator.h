/* The rules by which leases share a switch's cells and channels. */
#ifndef ASK_SWITCH_ALLOCATOR_H
#define ASK_SWITCH_ALLOCATOR_H

#include "core/base/base.h"
#include "core/wire/sizes.h"

#include <ask/backend.h>

/* Indexes below a limit, handed out and taken back. */
struct index_pool {
  uint32_t limit, in_use, next;
  uint8_t *taken;
};

/* What one lease holds. */
struct allocation {
  const void *process; /* NULL is the switch's own, which need not leave room for others. */
  uint32_t index, first_cell, cells, channels;
  struct allocation *prev, *next;
};

struct allocator {
  uint32_t cells, smallest_lease, largest_lease;
  uint32_t cells_leased;
  uint64_t window_rows, window_rows_free;
  struct index_pool leases, channels;
  struct allocation *allocations; /* In the order of their cells. */
};

/* Fails only without memory. Free it either way. */
bool allocator_init(struct allocator *self, const ask_capabilities *offer);
void allocator_free(struct allocator *self);

/* Returns why there are none, or NULL. With `wanted` 0 it takes only the index. */
const char *allocator_take_cells(struct allocator *self, struct allocation *allocation,
                                 const void *process, uint32_t wanted);
void allocator_return_cells(struct allocator *self, struct allocation *allocation);
bool allocator_take_channel(struct allocator *self, struct allocation *allocation, uint32_t *index);
void allocator_return_channel(struct allocator *self, struct allocation *allocation,
                              uint32_t index);

/* For one of a task's `senders`. Wider ones are then charged as the backend has granted them. */
uint32_t allocator_window_for(const struct allocator *self, uint32_t senders);

static inline uint32_t window_charge(uint32_t window) {
  return window > WINDOW_SIZE ? window : 0;
}

#endif
