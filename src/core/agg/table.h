/* A growing map from keys to their words. Entries lie densely in order of arrival, under an index
 * that is probed a cache line at a time. Keys come in batches, so that their cache misses overlap.
 */
#ifndef ASK_AGG_TABLE_H
#define ASK_AGG_TABLE_H

#include "core/agg/long_keys.h"
#include "core/base/arena.h"
#include "core/base/pages.h"
#include "core/wire/key.h"
#include "core/wire/schema.h"

enum { TABLE_BATCH = 256 };
#define TABLE_MAX_KEYS (UINT32_C(1) << 31)

/* A tiny table has narrow words too, and only tiny keys. The others take short and long keys. */
enum table_kind { TABLE_TINY, TABLE_NARROW, TABLE_WIDE, TABLE_KINDS };

/* An entry is a key and then its words. In place of a long key it has the key's size under the top
 * of its hash, and then its offset in key_bytes under KEY_MARK_LONG. */
struct table {
  struct hash_seed seed;
  const struct schema *schema;
  size_t key_size, entry_size;
  bool is_wide;
  long_keys_hash_fn *hash_longs; /* The portable one, unless it gets another while empty. */
  uint32_t count;
  uint32_t indexed; /* Less than the count while the index is rebuilt. */
  size_t lines, lines_cleared;
  struct pages index;
  struct pages entries, key_bytes; /* Any key is followed by 16 readable bytes. */
  size_t key_bytes_used;
  struct arena arena; /* For the bytes of wide values. */
};

/* At most TABLE_BATCH, of one of the three forms. */
struct key_batch {
  const struct short_key *shorts;
  const struct long_key *longs;
  size_t count;
  const uint64_t *tinies;
};

/* A new key's words are the identities of their operators, or nulls. The schema outlives it. */
void table_init(struct table *table, struct hash_seed seed, const struct schema *schema,
                enum table_kind kind);
/* Both leave the table empty and usable. The second keeps the index's size, for as many keys again.
 */
void table_free(struct table *table);
void table_clear(struct table *table);
/* For a table that is only read from now on. */
void table_free_index(struct table *table);

size_t table_memory(const struct table *table);
/* The most that the table would hold on the way to taking this many more keys and key bytes. */
size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes);

/* Whether the index must grow before it takes this many more keys. */
bool table_is_crowded(const struct table *table, size_t keys);
/* Does a short step of that, for a caller that must not stall. Fails only without memory. */
bool table_grow(struct table *table, size_t keys);
/* Must precede each find. It does whatever growing is left. */
bool table_reserve(struct table *table, size_t keys, size_t key_bytes);
/* Gives each key's position, adding the keys that are new. */
void table_find(struct table *table, struct key_batch keys, uint32_t *positions);
/* Adds nothing. Returns false if the key is not there. */
bool table_look_up(const struct table *table, struct long_key key, uint32_t *position);
/* For a table that is only read: it makes no index. The key is followed by 16 readable bytes. */
bool table_append(struct table *table, struct long_key key, const int64_t *words);
/* Of at most TABLE_BATCH keys in a row. */
void table_fingerprints(const struct table *table, size_t first, size_t count,
                        uint64_t *fingerprints);

static inline size_t key_batch_bytes(struct key_batch keys) {
  uint32_t size = 0;
  for (size_t i = 0, count = keys.longs ? keys.count : 0; i < count; i++)
    size += keys.longs[i].size;
  return size;
}

static inline uint8_t *table_entry(const struct table *table, size_t position) {
  return (uint8_t *)table->entries.at + position * table->entry_size;
}

static inline int64_t *table_words(const struct table *table, size_t position) {
  return (int64_t *)(table_entry(table, position) + table->key_size);
}

static inline bool table_is_tiny(const struct table *table) {
  return table->key_size == TINY_KEY_SIZE;
}

/* What it gives for a long key is equal to no short one. */
static inline struct short_key table_short_key(const struct table *table, size_t position) {
  const uint8_t *entry = table_entry(table, position);
  return table_is_tiny(table) ? short_key_of_tiny(load64(entry)) : *(const struct short_key *)entry;
}

static inline bool table_key_is_long(const struct table *table, size_t position) {
  return !table_is_tiny(table) && table_entry(table, position)[SHORT_KEY_SIZE - 1] == KEY_MARK_LONG;
}

/* Of any form. */
static inline struct long_key table_key(const struct table *table, size_t position) {
  const uint8_t *entry = table_entry(table, position);
  if (table_key_is_long(table, position))
    return (struct long_key){(const uint8_t *)table->key_bytes.at + (load64(entry + 8) << 8 >> 8),
                             load16(entry)};
  uint32_t size = (uint32_t)entry[table->key_size - 1] - KEY_MARK;
  return (struct long_key){entry, MIN(size, (uint32_t)table->key_size)};
}

static inline uint64_t table_hash(const struct table *table, size_t position,
                                  struct hash_seed seed) {
  return table_key_is_long(table, position)
             ? long_key_hash(table_key(table, position), seed)
             : short_key_hash(table_short_key(table, position), seed);
}

static inline uint64_t table_fingerprint(const struct table *table, size_t position) {
  return table_hash(table, position, FINGERPRINT_SEED);
}

#endif
