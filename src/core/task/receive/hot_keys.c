#include "core/task/receive/hot_keys.h"

#include "core/wire/slot_key.h"

enum { MOST_CANDIDATES = 300000 };

void hot_keys_init(struct hot_keys *self, ask_layout layout, uint32_t cells,
                   struct hash_seed seed) {
  static const struct schema one_count = {1, .ops = {ASK_OP_SUM}};
  *self = (struct hot_keys){.geometry = geometry_of(layout), .cells = cells};
  table_init(&self->counts, seed, &one_count, TABLE_NARROW);
}

static void forget_counts(struct hot_keys *self) {
  table_free(&self->counts);
  self->offered = 0;
}

void hot_keys_reset(struct hot_keys *self) {
  forget_counts(self);
  pages_free(&self->seeds);
}

bool hot_keys_count(struct hot_keys *self, const struct short_tuple *misses, size_t count) {
  if (self->counts.count >= MOST_CANDIDATES || !table_reserve(&self->counts, count, 0))
    return false;
  uint32_t positions[ROW_SLOTS];
  struct short_key keys[ROW_SLOTS];
  for (size_t i = 0; i < count; i++)
    keys[i] = misses[i].key;
  table_find(&self->counts, (struct key_batch){keys, .count = count}, positions);
  for (size_t i = 0; i < count; i++)
    ++*table_words(&self->counts, positions[i]);
  return true;
}

static void consider(struct hot_keys *self, struct short_key key, float rate) {
  const struct geometry *geometry = &self->geometry;
  struct seed candidate = {.rate = rate};
  unsigned width = slot_key_width(geometry, key);
  if (!width || !slot_key_encode(candidate.key, key, width))
    return;
  struct seed *seed = (struct seed *)self->seeds.at +
                      slot_key_cell(candidate.key, self->cells) * ROW_SLOTS +
                      slot_key_slot(geometry, candidate.key, width);
  if (rate > seed->rate)
    *seed = candidate;
}

const struct seed *hot_keys_choose(struct hot_keys *self) {
  bool has_room =
      pages_reserve(&self->seeds, (size_t)self->cells * ROW_SLOTS * sizeof(struct seed));
  for (size_t i = 0; has_room && i < self->counts.count; i++) {
    /* Some cold key comes once in any sample. */
    consider(self, table_short_key(&self->counts, i),
             (float)(*table_words(&self->counts, i) - 1) / (float)(self->offered + 1));
  }
  forget_counts(self);
  return self->seeds.at;
}
