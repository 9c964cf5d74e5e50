#include "cli/output/top.h"

#include <stdlib.h>

/* The best totals so far. Once it is full, a binary heap with the worst of them at the root. */
struct podium {
  void **totals;
  size_t count, capacity;
  struct failure *failure;
  struct totals *owner;
};

/* Negative if the total ranks before the other. */
static int rank(const uint8_t *key, size_t key_size, int64_t value, const struct total *other) {
  if (value != other->value)
    return value > other->value ? -1 : 1;
  return compare_keys(key, key_size, other->key, other->key_size);
}

static int rank_totals(const struct total *total, const struct total *other) {
  return rank(total->key, total->key_size, total->value, other);
}

static int rank_entries(const void *a, const void *b) {
  return rank_totals(((const struct entry *)a)->total, ((const struct entry *)b)->total);
}

static void sift_down(struct podium *podium, size_t at) {
  void **totals = podium->totals, *sinking = totals[at];
  for (size_t child; (child = 2 * at + 1) < podium->count; at = child) {
    child += child + 1 < podium->count && rank_totals(totals[child + 1], totals[child]) > 0;
    if (rank_totals(totals[child], sinking) < 0)
      break;
    totals[at] = totals[child];
  }
  totals[at] = sinking;
}

static bool consider(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  struct podium *podium = user;
  bool is_full = podium->count == podium->capacity;
  if (is_full && rank(key, key_size, value, podium->totals[0]) > 0)
    return true;
  size_t place = is_full ? 0 : podium->count;
  const struct total *ousted = podium->totals[place];
  int64_t more =
      (int64_t)key_size + (ousted ? -ousted->key_size : (int64_t)sizeof *ousted + TOTAL_SLACK);
  if (!totals_charge(podium->owner, more, "--top", podium->failure))
    return false;
  struct total *total = realloc(podium->totals[place], sizeof *total + key_size + TOTAL_SLACK);
  if (!total)
    return FAIL(podium->failure, "out of memory for --top");
  total->value = value;
  total->key_size = (uint16_t)key_size;
  memcpy(total->key, key, key_size);
  podium->totals[place] = total;
  if (is_full)
    sift_down(podium, 0);
  else if (++podium->count == podium->capacity)
    for (size_t at = podium->count / 2; at--;)
      sift_down(podium, at);
  return true;
}

bool totals_keep_top(struct totals *totals, uint64_t limit, struct failure *failure) {
  const struct totals all = {totals->task, .count = totals->count};
  size_t count = totals->count = limit < all.count ? limit : all.count;
  if (count == 0)
    return true;
  if (!totals_charge(totals,
                     (int64_t)(count * (sizeof *totals->entries + sizeof *totals->allocations)),
                     "--top", failure))
    return false;
  totals->entries = calloc(count, sizeof *totals->entries);
  totals->allocations = calloc(count, sizeof *totals->allocations);
  if (!totals->entries || !totals->allocations)
    return FAIL(failure, "out of memory for --top");
  totals->allocation_count = count;

  struct podium podium = {totals->allocations, 0, count, failure, totals};
  for (uint64_t block = 0; block < totals_block_count(&all); block++)
    if (!totals_visit(&all, block, consider, &podium, failure))
      return false;
  for (size_t i = 0; i < count; i++)
    totals->entries[i].total = podium.totals[i];
  qsort(totals->entries, count, sizeof *totals->entries, rank_entries);
  return true;
}
