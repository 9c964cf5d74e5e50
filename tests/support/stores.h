#ifndef ASK_TESTS_STORES_H
#define ASK_TESTS_STORES_H

#include "core/agg/store.h"
#include "core/agg/wide.h"
#include "core/columns/convert.h"
#include "support/tuples.h"

/* One column of a sealed store, whose totals are all int64. */
static inline void tuples_add_store(struct tuples *tuples, const struct store *store,
                                    size_t column) {
  const struct table *table;
  struct loaded_block loaded = {0};
  for (uint64_t i = 0, position = 0; (table = store_table_at(store, &position, &loaded));
       position = ++i) {
    struct long_key key = table_key(table, position);
    const int64_t *word = table_words(table, position);
    for (size_t before = 0; before < column; before++)
      word += table->is_wide ? wide_word_size(table->schema->ops[before]) : 1;
    int128 total;
    if (!value_to_integer(word_as_value(word, table->schema->ops[column], table->is_wide),
                          (struct column_type){.kind = KIND_INTEGER}, &total))
      abort();
    tuples_add(tuples, key.bytes, key.size, (int64_t)total);
  }
  loaded_block_free(&loaded);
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
