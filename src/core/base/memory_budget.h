/* Counts bytes against a limit, from any thread. */
#ifndef ASK_BASE_MEMORY_BUDGET_H
#define ASK_BASE_MEMORY_BUDGET_H

#include "core/base/base.h"

#include <stdatomic.h>

struct memory_budget {
  uint64_t limit;
  atomic_uint_fast64_t used;
};

/* Raises one holder's share, `*charged`, to `size`. A share never falls, so the sum does not depend
 * on which holders reach their peaks together. Returns false past the limit. */
static inline bool memory_budget_raise(struct memory_budget *budget, size_t *charged, size_t size) {
  if (size <= *charged)
    return true;
  size_t more = size - *charged;
  if (atomic_fetch_add(&budget->used, more) + more > budget->limit) {
    budget->used -= more;
    return false;
  }
  *charged = size;
  return true;
}

#endif
