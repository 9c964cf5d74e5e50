#ifndef ASK_TESTS_STORES_H
#define ASK_TESTS_STORES_H

#include "core/agg/store.h"
#include "support/tuples.h"

/* One column of a sealed store. */
static inline void tuples_add_store(struct tuples *tuples, const struct store *store,
                                    size_t column) {
  const struct table *table;
  for (uint64_t i = 0, position = 0; (table = store_table_at(store, &position)); position = ++i) {
    const struct table_entry *entry = table_entry(table, position);
    struct long_key key = table_key(table, entry);
    tuples_add(tuples, key.bytes, key.size, entry->words[column]);
  }
}

static inline void work_at_once(struct workers *workers, struct work *work) {
  (void)workers;
  while (work->step(work))
    continue;
}

static inline void notify_nobody(struct workers *workers) {
  (void)workers;
}

#define WORKERS_AT_ONCE ((struct workers){work_at_once, notify_nobody, 0})

#endif
