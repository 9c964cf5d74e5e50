/* A growing map from keys to their words. Entries lie densely in order of arrival, under an index
 * that is probed a cache line at a time. Keys come in batches, so that their cache misses overlap.
 */
#ifndef ASK_AGG_TABLE_H
#define ASK_AGG_TABLE_H

#include "core/base/arena.h"
#include "core/base/pages.h"
#include "core/wire/key.h"
#include "core/wire/schema.h"

enum { TABLE_BATCH = 256 };
#define TABLE_MAX_KEYS (UINT32_C(1) << 31)

struct table_entry {
  struct short_key key; /* A long key is a reference into key_bytes. */
  int64_t words[];
};

struct table {
  struct hash_seed seed;
  const struct schema *schema;
  size_t entry_size;
  bool is_wide;
  uint32_t count;
  size_t index_size;
  struct pages index;              /* Its size is in slots, of 8 bytes each. */
  struct pages entries, key_bytes; /* Any key is followed by 16 readable bytes. */
  size_t key_bytes_used;
  struct arena arena;                /* For the bytes of wide values. */
  size_t lines_moved, lines_to_move; /* They differ while the index grows. */
};

/* At most TABLE_BATCH, of one kind or the other. */
struct key_batch {
  const struct short_key *shorts;
  const struct long_key *longs;
  size_t count;
};

/* A new key's words are the identities of their operators, or nulls. The schema outlives it. */
void table_init(struct table *table, struct hash_seed seed, const struct schema *schema,
                bool is_wide);
/* Leaves the table empty and usable. */
void table_free(struct table *table);
/* For a table that is only read from now on. */
void table_free_index(struct table *table);

size_t table_memory(const struct table *table);
/* The most that the table would hold on the way to taking this many more keys and key bytes. */
size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes);

/* Whether the index must double before it takes this many more keys. */
bool table_is_crowded(const struct table *table, size_t keys);
/* Does a short step of that, for a caller that must not stall. Fails only without memory. */
bool table_grow(struct table *table);
/* Must precede each find. It does whatever growing is left. */
bool table_reserve(struct table *table, size_t keys, size_t key_bytes);
/* Gives each key's position, adding the keys that are new. */
void table_find(struct table *table, struct key_batch keys, uint32_t *positions);
/* The entry with the same key as one of another table, or NULL. */
struct table_entry *table_twin(const struct table *table, const struct table *other,
                               const struct table_entry *entry);
/* For a table that is only read: it makes no index. The key is followed by 16 readable bytes. */
bool table_append(struct table *table, struct long_key key, const int64_t *words);

static inline size_t key_batch_bytes(struct key_batch keys) {
  size_t size = 0;
  for (size_t i = 0; keys.longs && i < keys.count; i++)
    size += keys.longs[i].size;
  return size;
}

static inline struct table_entry *table_entry(const struct table *table, size_t position) {
  return (struct table_entry *)((uint8_t *)table->entries.at + position * table->entry_size);
}

static inline bool table_key_is_long(const struct table_entry *entry) {
  return short_key_mark(entry->key) == KEY_MARK_LONG;
}

/* Of short and long keys alike. */
static inline struct long_key table_key(const struct table *table,
                                        const struct table_entry *entry) {
  if (table_key_is_long(entry))
    return (struct long_key){(const uint8_t *)table->key_bytes.at + entry->key.low,
                             (uint16_t)entry->key.high};
  return short_key_bytes(&entry->key);
}

static inline uint64_t table_hash(const struct table *table, const struct table_entry *entry,
                                  struct hash_seed seed) {
  return table_key_is_long(entry) ? long_key_hash(table_key(table, entry), seed)
                                  : short_key_hash(entry->key, seed);
}

static inline uint64_t table_fingerprint(const struct table *table,
                                         const struct table_entry *entry) {
  return table_hash(table, entry, FINGERPRINT_SEED);
}

#endif
