/* A growing map from keys to totals. Entries lie densely in order of arrival, under an index that
 * is probed linearly. Keys come in batches, so that their cache misses overlap. */
#ifndef ASK_AGG_TABLE_H
#define ASK_AGG_TABLE_H

#include "core/base/pages.h"
#include "core/wire/key.h"

enum { TABLE_BATCH = 256 };
#define TABLE_MAX_KEYS (UINT32_C(1) << 31)

struct table {
  struct hash_seed seed;
  int64_t initial_value;
  uint32_t count;
  size_t index_size;
  unsigned index_shift;
  struct pages index;   /* 32 bits of hash, then the entry's position + 1. */
  struct pages entries; /* struct short_tuple; a long key is a reference into key_bytes. */
  struct pages key_bytes;
  size_t key_bytes_used;
};

void table_init(struct table *table, struct hash_seed seed, int64_t initial_value);
/* Leaves the table empty and usable. */
void table_free(struct table *table);
/* For a table that is only read from now on. */
void table_free_index(struct table *table);

size_t table_memory(const struct table *table);
/* The most that the table would hold on the way to taking this many more keys and key bytes. */
size_t table_memory_after(const struct table *table, size_t keys, size_t key_bytes);
/* Must precede each find, for its whole batch. */
bool table_reserve(struct table *table, size_t keys, size_t key_bytes);

/* Gives each key's position, adding the keys that are new. At most TABLE_BATCH at once. */
void table_find_short(struct table *table, const struct short_tuple *tuples, size_t count,
                      uint32_t *positions);
void table_find_long(struct table *table, const struct long_key *keys, size_t count,
                     uint32_t *positions);

static inline struct short_tuple *table_entry(const struct table *table, size_t position) {
  return (struct short_tuple *)table->entries.at + position;
}

static inline bool table_key_is_long(const struct short_tuple *entry) {
  return short_key_mark(entry->key) == KEY_MARK_LONG;
}

/* Of short and long keys alike. */
static inline struct long_key table_key(const struct table *table,
                                        const struct short_tuple *entry) {
  if (table_key_is_long(entry))
    return (struct long_key){(const uint8_t *)table->key_bytes.at + entry->key.low,
                             (uint16_t)entry->key.high};
  return (struct long_key){(const uint8_t *)&entry->key, short_key_size(entry->key)};
}

#endif
