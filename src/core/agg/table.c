#include "core/agg/table.h"

#include "core/agg/op.h"

enum { MIN_INDEX_SIZE = 1024, SLOTS_A_STEP = 32768 };

void table_init(struct table *table, struct hash_seed seed, const struct schema *schema) {
  *table = (struct table){
      seed, schema, .entry_size = sizeof(struct table_entry) + schema->words * sizeof(int64_t)};
}

void table_free_index(struct table *table) {
  pages_free(&table->index);
  pages_free(&table->next_index);
  table->index_size = table->slots_moved = 0;
}

void table_free(struct table *table) {
  table_free_index(table);
  pages_free(&table->entries);
  pages_free(&table->key_bytes);
  table->count = 0;
  table->key_bytes_used = 0;
}

/* At a load of 3/4, an entry and its share of both indexes stay under 64 bytes while it doubles. */
static size_t index_size_for(const struct table *table, size_t more_keys) {
  size_t size = MAX(table->index_size, MIN_INDEX_SIZE);
  while (4 * (table->count + more_keys) > 3 * size)
    size *= 2;
  return size;
}

size_t table_memory(const struct table *table) {
  return table->index_size * sizeof(uint64_t) + table->count * table->entry_size +
         table->key_bytes_used;
}

size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes) {
  size_t index_size = index_size_for(table, keys);
  return table_memory(table) + keys * table->entry_size + key_bytes +
         (index_size > table->index_size ? index_size * sizeof(uint64_t) : 0);
}

bool table_is_crowded(const struct table *table, size_t keys) {
  return table->next_index.at || index_size_for(table, keys) > table->index_size;
}

/* A key's home is the top of its hash, so this reads and writes in order, and needs no entry. */
bool table_grow(struct table *table) {
  size_t size = MAX(2 * table->index_size, MIN_INDEX_SIZE);
  if (!pages_reserve(&table->next_index, size * sizeof(uint64_t)))
    return false;
  unsigned shift = 64 - (unsigned)__builtin_ctzll(size);
  const uint64_t *from = table->index.at;
  uint64_t *to = table->next_index.at;
  size_t end = MIN(table->slots_moved + SLOTS_A_STEP, table->index_size);
  for (size_t first = table->slots_moved; first < end; first += TABLE_BATCH) {
    /* Gathering first spares a branch that cannot be predicted. */
    uint64_t used[TABLE_BATCH];
    size_t count = 0;
    for (size_t i = first; i < first + TABLE_BATCH; i++) {
      used[count] = from[i];
      count += from[i] != 0;
    }
    for (size_t i = 0; i < count; i++) {
      size_t at = used[i] >> shift;
      while (to[at])
        at = (at + 1) & (size - 1);
      to[at] = used[i];
    }
  }
  table->slots_moved = end;
  if (end < table->index_size)
    return true;
  pages_move(&table->index, &table->next_index);
  table->index_size = size;
  table->index_shift = shift;
  table->slots_moved = 0;
  return true;
}

bool table_reserve(struct table *table, size_t keys, size_t key_bytes) {
  if (table->count + keys > TABLE_MAX_KEYS)
    return false;
  while (table_is_crowded(table, keys))
    if (!table_grow(table))
      return false;
  return pages_reserve(&table->entries, (table->count + keys) * table->entry_size) &&
         pages_reserve(&table->key_bytes, table->key_bytes_used + key_bytes);
}

/* What a loop is compiled for. */
struct variant {
  bool is_long, is_one_word;
};

/* Four pieces, which may overlap, cover most long keys with no branch on their size. */
static inline bool are_equal(const uint8_t *one, const uint8_t *other, size_t size) {
  typedef uint64_t piece __attribute__((vector_size(16), aligned(1), may_alias));
  if (size < sizeof(piece) || size > 4 * sizeof(piece))
    return memcmp(one, other, size) == 0;
  piece difference = {0};
  for (size_t i = 0; i < 4; i++) {
    size_t at = MIN(i * sizeof(piece), size - sizeof(piece));
    difference |= *(const piece *)(one + at) ^ *(const piece *)(other + at);
  }
  return !(difference[0] | difference[1]);
}

SPECIALISED bool holds(const struct table *table, uint32_t position, struct key_batch keys,
                       size_t i, struct variant variant) {
  const struct table_entry *entry = table_entry(table, position);
  if (!variant.is_long)
    return short_key_equal(entry->key, keys.shorts[i]);
  struct long_key held = table_key(table, entry);
  return held.size == keys.longs[i].size && are_equal(held.bytes, keys.longs[i].bytes, held.size);
}

SPECIALISED uint32_t append(struct table *table, struct key_batch keys, size_t i,
                            const int64_t *identities, struct variant variant) {
  struct table_entry *entry = table_entry(table, table->count);
  memcpy(entry->words, identities, table->entry_size - sizeof *entry);
  if (variant.is_long) {
    struct long_key key = keys.longs[i];
    entry->key =
        (struct short_key){table->key_bytes_used, (uint64_t)KEY_MARK_LONG << 56 | key.size};
    memcpy((uint8_t *)table->key_bytes.at + table->key_bytes_used, key.bytes, key.size);
    table->key_bytes_used += key.size;
  } else {
    entry->key = keys.shorts[i];
  }
  return table->count++;
}

/* Unless `certain`, an equal hash is taken for the key, and the caller checks it later. */
SPECIALISED uint32_t probe(struct table *table, uint64_t hash, struct key_batch keys, size_t i,
                           const int64_t *identities, struct variant variant, bool certain) {
  uint64_t *index = table->index.at;
  for (size_t at = hash >> table->index_shift;; at = (at + 1) & (table->index_size - 1)) {
    if (!index[at]) {
      uint32_t position = append(table, keys, i, identities, variant);
      index[at] = (hash >> 32 << 32) | (position + 1);
      return position;
    }
    uint32_t position = (uint32_t)index[at] - 1;
    if ((index[at] ^ hash) >> 32 == 0 && (!certain || holds(table, position, keys, i, variant)))
      return position;
  }
}

SPECIALISED void find(struct table *shared, struct key_batch keys, uint32_t *positions,
                      struct variant variant) {
  struct table table = *shared; /* A copy that no store can alias stays in registers. */
  if (variant.is_one_word)
    table.entry_size = sizeof(struct short_tuple);
  int64_t identities[ASK_MAX_COLUMNS] = {op_identity(table.schema->ops[0])};
  for (size_t i = 1; !variant.is_one_word && i < table.schema->words; i++)
    identities[i] = op_identity(table.schema->ops[i]);
  uint64_t hashes[TABLE_BATCH];
  for (size_t i = 0; i < keys.count; i++) {
    hashes[i] = variant.is_long ? long_key_hash(keys.longs[i], table.seed)
                                : short_key_hash(keys.shorts[i], table.seed);
    __builtin_prefetch((uint64_t *)table.index.at + (hashes[i] >> table.index_shift));
  }
  for (size_t i = 0; i < keys.count; i++) {
    positions[i] = probe(&table, hashes[i], keys, i, identities, variant, false);
    __builtin_prefetch(table_entry(&table, positions[i]));
    __builtin_prefetch((uint8_t *)table_entry(&table, positions[i]) + table.entry_size - 1);
  }
  for (size_t i = 0; variant.is_long && i < keys.count; i++) {
    struct long_key held = table_key(&table, table_entry(&table, positions[i]));
    __builtin_prefetch(held.bytes);
    __builtin_prefetch(held.bytes + held.size - 1);
  }
  for (size_t i = 0; i < keys.count; i++)
    if (UNLIKELY(!holds(&table, positions[i], keys, i, variant)))
      positions[i] = probe(&table, hashes[i], keys, i, identities, variant, true);
  shared->count = table.count;
  shared->key_bytes_used = table.key_bytes_used;
}

void table_find(struct table *table, struct key_batch keys, uint32_t *positions) {
  if (keys.longs)
    find(table, keys, positions, (struct variant){.is_long = true});
  else if (table->schema->words == 1)
    find(table, keys, positions, (struct variant){.is_one_word = true});
  else
    find(table, keys, positions, (struct variant){0});
}
