#include "core/agg/table.h"

enum { MIN_INDEX_SIZE = 1024 };

void table_init(struct table *table, struct hash_seed seed, int64_t initial_value) {
  *table = (struct table){.seed = seed, .initial_value = initial_value};
}

void table_free_index(struct table *table) {
  pages_free(&table->index);
  table->index_size = 0;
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
  return table->index_size * sizeof(uint64_t) + table->count * sizeof(struct short_tuple) +
         table->key_bytes_used;
}

size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes) {
  size_t index_size = index_size_for(table, keys);
  return table_memory(table) + keys * sizeof(struct short_tuple) + key_bytes +
         (index_size > table->index_size ? index_size * sizeof(uint64_t) : 0);
}

/* A key's home is the top of its hash, so this reads and writes in order, and needs no entry. */
static bool resize_index(struct table *table, size_t size) {
  struct pages resized = {0};
  if (!pages_reserve(&resized, size * sizeof(uint64_t)))
    return false;
  unsigned shift = 64 - (unsigned)__builtin_ctzll(size);
  const uint64_t *from = table->index.at;
  uint64_t *to = resized.at;
  for (size_t first = 0; first < table->index_size; first += TABLE_BATCH) {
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
  pages_free(&table->index);
  table->index = resized;
  table->index_size = size;
  table->index_shift = shift;
  return true;
}

bool table_reserve(struct table *table, size_t keys, size_t key_bytes) {
  size_t index_size = index_size_for(table, keys);
  return table->count + keys <= TABLE_MAX_KEYS &&
         (index_size == table->index_size || resize_index(table, index_size)) &&
         pages_reserve(&table->entries, (table->count + keys) * sizeof(struct short_tuple)) &&
         pages_reserve(&table->key_bytes, table->key_bytes_used + key_bytes);
}

/* One of the two is set. */
struct sought {
  const struct short_tuple *tuple;
  const struct long_key *key;
};

SPECIALISED bool holds(const struct table *table, uint32_t position, struct sought sought,
                       bool is_long) {
  const struct short_tuple *entry = table_entry(table, position);
  if (!is_long)
    return short_key_equal(entry->key, sought.tuple->key);
  struct long_key held = table_key(table, entry);
  return held.size == sought.key->size && memcmp(held.bytes, sought.key->bytes, held.size) == 0;
}

SPECIALISED uint32_t append(struct table *table, struct sought sought, bool is_long) {
  struct short_tuple *entry = table_entry(table, table->count);
  entry->value = table->initial_value;
  if (is_long) {
    entry->key =
        (struct short_key){table->key_bytes_used, (uint64_t)KEY_MARK_LONG << 56 | sought.key->size};
    memcpy((uint8_t *)table->key_bytes.at + table->key_bytes_used, sought.key->bytes,
           sought.key->size);
    table->key_bytes_used += sought.key->size;
  } else {
    entry->key = sought.tuple->key;
  }
  return table->count++;
}

/* Unless `certain`, an equal hash is taken for the key, and the caller checks it later. */
SPECIALISED uint32_t probe(struct table *table, uint64_t hash, struct sought sought, bool is_long,
                           bool certain) {
  uint64_t *index = table->index.at;
  for (size_t at = hash >> table->index_shift;; at = (at + 1) & (table->index_size - 1)) {
    if (!index[at]) {
      uint32_t position = append(table, sought, is_long);
      index[at] = (hash >> 32 << 32) | (position + 1);
      return position;
    }
    uint32_t position = (uint32_t)index[at] - 1;
    if ((index[at] ^ hash) >> 32 == 0 && (!certain || holds(table, position, sought, is_long)))
      return position;
  }
}

SPECIALISED void find(struct table *shared, const struct short_tuple *tuples,
                      const struct long_key *keys, size_t count, uint32_t *positions,
                      bool is_long) {
#define SOUGHT(i)                                                                                  \
  (is_long ? (struct sought){.key = &keys[i]} : (struct sought){.tuple = &tuples[i]})
  struct table table = *shared; /* A copy that no store can alias stays in registers. */
  uint64_t hashes[TABLE_BATCH];
  for (size_t i = 0; i < count; i++) {
    hashes[i] =
        is_long ? long_key_hash(keys[i], table.seed) : short_key_hash(tuples[i].key, table.seed);
    __builtin_prefetch((uint64_t *)table.index.at + (hashes[i] >> table.index_shift));
  }
  for (size_t i = 0; i < count; i++) {
    positions[i] = probe(&table, hashes[i], SOUGHT(i), is_long, false);
    __builtin_prefetch(table_entry(&table, positions[i]));
    __builtin_prefetch(&table_entry(&table, positions[i])->value);
  }
  for (size_t i = 0; is_long && i < count; i++) {
    struct long_key held = table_key(&table, table_entry(&table, positions[i]));
    __builtin_prefetch(held.bytes);
    __builtin_prefetch(held.bytes + held.size - 1);
  }
  for (size_t i = 0; i < count; i++)
    if (UNLIKELY(!holds(&table, positions[i], SOUGHT(i), is_long)))
      positions[i] = probe(&table, hashes[i], SOUGHT(i), is_long, true);
  *shared = table;
#undef SOUGHT
}

void table_find_short(struct table *table, const struct short_tuple *tuples, size_t count,
                      uint32_t *positions) {
  find(table, tuples, NULL, count, positions, false);
}

void table_find_long(struct table *table, const struct long_key *keys, size_t count,
                     uint32_t *positions) {
  find(table, NULL, keys, count, positions, true);
}
