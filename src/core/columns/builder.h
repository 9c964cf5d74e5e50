/* Turns a table's entries into the result's columns, laid out as in Arrow. */
#ifndef ASK_COLUMNS_BUILDER_H
#define ASK_COLUMNS_BUILDER_H

#include "core/columns/column.h"
#include "core/columns/result.h"

struct built_column {
  struct column_type type;
  bool is_text;
  int power_of_ten; /* That its text is scaled by. */
  struct format format;
  size_t width; /* Of a value, or 0 for bytes. Booleans take a bit. */

  struct pages validity, values, offsets;
  size_t nulls, bytes;
};

struct builder {
  const struct result_terms *terms;
  size_t rows, capacity;
  uint8_t word_places[MAX_WORDS][2]; /* In narrow words, and in wide ones. */
  struct built_column columns[];
};

/* NULL without memory. */
struct builder *builder_new(const struct result_terms *terms);
void builder_free(struct builder *self);

/* Begins a batch of at most this many rows. The caller may have taken the last one's pages. */
int builder_begin(struct builder *self, size_t capacity, struct failure *failure);
/* Adds at most TABLE_BATCH entries. */
int builder_add(struct builder *self, const struct table *table, size_t first, size_t count,
                struct failure *failure);
/* The most that any column has. */
size_t builder_bytes(const struct builder *self);

#endif
