#include "core/group/pool/cell.h"

static bool try_lock(atomic_bool *lock) {
  return !atomic_load_explicit(lock, memory_order_relaxed) &&
         !atomic_exchange_explicit(lock, true, memory_order_acquire);
}

void spin_lock(atomic_bool *lock) {
  while (!try_lock(lock))
    continue;
}

static struct partial *partial_at(const struct cell *cell, uint32_t index) {
  return (struct partial *)(cell->partials + index * cell->stride);
}

/* A thread takes the first buffer that is free, and the last one merges them. */
static struct partial *combine_in_buffers(struct cell *cell, const struct chunk *chunk,
                                          uint32_t members, uint32_t buffers) {
  uint32_t index = 0;
  while (!try_lock(&cell->buffer_locks[index]))
    index = (index + 1) % buffers;
  (cell->buffer_used[index] ? partial_add : partial_start)(partial_at(cell, index), &cell->recipe,
                                                           chunk);
  cell->buffer_used[index] = true;
  spin_unlock(&cell->buffer_locks[index]);
  if (atomic_fetch_add(&cell->merged, 1) + 1 < members)
    return NULL;
  struct partial *whole = partial_at(cell, index);
  for (uint32_t other = 0; other < buffers; other++)
    if (cell->buffer_used[other] && other != index)
      partial_merge(whole, partial_at(cell, other), &cell->recipe);
  return whole;
}

/* Each member has a leaf. Whichever side reaches a fork second merges the right into the left and
 * goes on, so nobody waits, and the order of arrival does not show in the result. */
static struct partial *combine_in_tree(struct cell *cell, const struct chunk *chunk,
                                       uint32_t members) {
  uint32_t member = chunk->label.member;
  partial_start(partial_at(cell, member), &cell->recipe, chunk);
  for (uint32_t width = 1; width < members; width *= 2) {
    uint32_t left = member & ~(2 * width - 1), right = left + width;
    if (right >= members)
      continue;
    if (!atomic_fetch_xor(&cell->forks[right], 1))
      return NULL;
    partial_merge(partial_at(cell, left), partial_at(cell, right), &cell->recipe);
  }
  return partial_at(cell, 0);
}

struct partial *cell_combine(struct cell *cell, const struct chunk *chunk, uint32_t members,
                             uint32_t threads) {
  if (chunk->label.algorithm == ASK_ALGORITHM_TREE)
    return combine_in_tree(cell, chunk, members);
  bool has_several = chunk->label.algorithm == ASK_ALGORITHM_SEVERAL_BUFFERS;
  return combine_in_buffers(cell, chunk, members,
                            has_several ? MIN(MIN(threads, members), MOST_BUFFERS) : 1);
}
