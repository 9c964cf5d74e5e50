/* Takes a sealed store apart on a worker: the windows that close are put in order, and the others
 * become blocks for the next store. It saves both in the state file first, if there is one. */
#ifndef ASK_TASK_WINDOWS_CUT_H
#define ASK_TASK_WINDOWS_CUT_H

#include "core/agg/store.h"
#include "core/task/windows/state.h"

struct cut {
  /* Its owner sets these before cut_start(). */
  struct store *store;
  struct schema schema;
  uint32_t shards;
  struct closed_window *closed; /* By rising numbers. */
  size_t closed_count;
  struct state_writer state; /* With its head written. If it is empty, the file is removed. */
  struct vault *vault;       /* Or NULL. */
  bool owns_vault;

  /* Once it is done. */
  atomic_bool is_done;
  struct failure failure;
  struct block_queue open;
  uint64_t *order; /* Positions in the store. */

  struct work work;
  struct workers *workers;
  atomic_uint references;
};

/* It is zeros. NULL without memory. */
struct cut *cut_new(void);
/* The workers are notified when it is done. */
void cut_start(struct cut *self, struct workers *workers);
/* At any time. Accepts NULL. */
void cut_release(struct cut *self);

/* As store_table_at(), for a position in the order. *run is how many follow there in a row. */
const struct table *cut_table_at(const struct cut *self, uint64_t *position, size_t *run);

#endif
