/* A hash table that sums by integer key as fast as we know how: open addressing, at most a quarter
 * full, on huge pages, with each entry prefetched well before its turn. */
#ifndef ASK_BENCH_ID_TABLE_H
#define ASK_BENCH_ID_TABLE_H

#include "ids.h"

enum { ID_TABLE_FIRST_BITS = 13, ID_TABLE_BATCH = 1024, ID_TABLE_LOOKAHEAD = 32 };

/* The key 0 marks a blank entry, and no input has it. */
typedef struct id_table {
  total *entries;
  unsigned bits;
  size_t count;
  uint64_t
      salt; /* A table that is filled in the order of another with the same hash takes minutes. */
} id_table;

static inline size_t id_table_home(const id_table *table, uint64_t key) {
  return (key ^ table->salt) * 0x9E3779B97F4A7C15 >> (64 - table->bits);
}

static inline void id_table_add_one(id_table *table, uint64_t key, int64_t value) {
  size_t at = id_table_home(table, key);
  while (__builtin_expect(table->entries[at].key != key, 0)) {
    if (!table->entries[at].key) {
      table->entries[at].key = key;
      table->count++;
      break;
    }
    at = (at + 1) & (((size_t)1 << table->bits) - 1);
  }
  table->entries[at].value += value;
}

static inline id_table id_table_new(unsigned bits) {
  size_t size = sizeof(total) << bits;
  total *entries = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (entries == MAP_FAILED)
    errx(1, "out of memory");
  madvise(entries, size, MADV_HUGEPAGE);
  return (id_table){entries, bits, 0, (uint64_t)getpid() * 0xD1342543DE82EF95};
}

static inline void id_table_free(id_table *table) {
  munmap(table->entries, sizeof(total) << table->bits);
}

static inline id_table id_table_grown(id_table old) {
  id_table table = id_table_new(old.bits + 2);
  table.salt = old.salt;
  for (size_t at = 0; at < (size_t)1 << old.bits; at++)
    if (old.entries[at].key)
      id_table_add_one(&table, old.entries[at].key, old.entries[at].value);
  id_table_free(&old);
  return table;
}

__attribute__((always_inline)) static inline id_table id_table_add_sized(id_table table, tuples in,
                                                                         size_t key_size) {
  for (size_t i = 0; i < in.count;) {
    if (table.count > (size_t)1 << (table.bits - 2))
      table = id_table_grown(table);
    size_t end = i + ID_TABLE_BATCH < in.count ? i + ID_TABLE_BATCH : in.count;
    for (; i < end; i++) {
      if (i + ID_TABLE_LOOKAHEAD < in.count) {
        uint64_t later = load_key(in.keys + (i + ID_TABLE_LOOKAHEAD) * key_size, key_size);
        __builtin_prefetch(&table.entries[id_table_home(&table, later)], 1);
      }
      id_table_add_one(&table, load_key(in.keys + i * key_size, key_size), in.values[i]);
    }
  }
  return table;
}

static inline void id_table_add(id_table *table, tuples in) {
  *table = in.key_size == 4 ? id_table_add_sized(*table, in, 4) : id_table_add_sized(*table, in, 8);
}

/* Moves the totals to the front of `entries`. No add may follow. */
static inline void id_table_compact(id_table *table) {
  for (size_t at = 0, count = 0; count < table->count; at++) {
    table->entries[count] = table->entries[at];
    count += table->entries[at].key != 0;
  }
}

#endif
