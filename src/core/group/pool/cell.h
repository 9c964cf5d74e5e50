/* One chunk in a pool, and the three ways of combining it from De Sensi et al., "Flare", SC 2021.
 */
#ifndef ASK_GROUP_POOL_CELL_H
#define ASK_GROUP_POOL_CELL_H

#include "core/group/pool/partial.h"

#include <stdatomic.h>

enum { MOST_BUFFERS = 8 };
enum cell_stage { CELL_WHOLE, CELL_GATHERING, CELL_PASSED_UP };
enum member_bit { HAS_GIVEN = 1, WANTS_RESULT = 2 };

struct cell {
  _Alignas(64) atomic_bool lock; /* For all down to `members`. */
  uint8_t stage;
  bool is_congested;
  uint32_t lap, asker, terms;
  struct label label; /* Of the first chunk, and then of the result. */
  struct recipe recipe;
  uint8_t *members;

  atomic_uint merged;
  atomic_bool buffer_locks[MOST_BUFFERS];
  bool buffer_used[MOST_BUFFERS];
  atomic_uchar *forks; /* Of the tree, by their right branch's first member: one side has come. */
  uint8_t *partials;   /* One for each member. */
  size_t stride;
  uint8_t *result;
};

void spin_lock(atomic_bool *lock);

static inline void spin_unlock(atomic_bool *lock) {
  atomic_store_explicit(lock, false, memory_order_release);
}

/* Called unlocked, once for each member. The last call to finish returns the whole. */
struct partial *cell_combine(struct cell *cell, const struct chunk *chunk, uint32_t members,
                             uint32_t threads);

#endif
