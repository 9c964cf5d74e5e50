/* A caller's columns, from plain arrays or from Arrow's, as the inputs of a query. */
#ifndef ASK_COLUMNS_COLUMN_H
#define ASK_COLUMNS_COLUMN_H

#include "core/columns/query.h"

#include <ask/table.h>

enum storage {
  STORED_NULLS,
  STORED_OTHERWISE, /* Only its validity is read. */
  STORED_BITS,
  STORED_SIGNED, /* These three have a width. */
  STORED_UNSIGNED,
  STORED_FLOATS,
  STORED_NUMBERS,
  STORED_OFFSETS, /* So have these two. */
  STORED_FIXED,
  STORED_VIEWS,
  STORED_TEXTS,
  STORED_C_STRINGS,
};

struct array {
  enum storage storage;
  size_t width;
  size_t offset, length;
  const uint8_t *validity;
  const void *values;
  const uint8_t *bytes;       /* That offsets point into. */
  const void *const *buffers; /* That views point into. */
};

struct column {
  struct column_type type;
  /* An integer stands for itself * factor * 10^exponent, which for a time is seconds. */
  int64_t factor;
  int exponent;
  struct array data;
  struct array indices;   /* Into the data, if it is a dictionary. */
  uint64_t dictionary_id; /* 0 with none. Equal ids promise equal dictionaries. */
};

struct inputs {
  size_t first, count; /* Of the rows. */
  struct column columns[MAX_INPUTS];
  struct column_types types;
};

/* They leave dictionary_id to the caller. A plain task's values may be missing, which means 1. */
int inputs_from_rows(struct inputs *inputs, const struct query *query, const struct schema *schema,
                     const ask_rows *rows, struct failure *failure);
/* With no batch, it only checks the types. */
int inputs_from_arrow(struct inputs *inputs, const struct query *query, const struct schema *schema,
                      const struct ArrowSchema *fields, const struct ArrowArray *batch,
                      struct failure *failure);

static inline bool column_is_given(const struct column *column) {
  return column->factor != 0;
}

static inline bool column_has_dictionary(const struct column *column) {
  return column->indices.storage != STORED_NULLS;
}

static inline bool column_may_have_nulls(const struct column *column) {
  return column->data.validity || column->indices.validity ||
         column->data.storage == STORED_NULLS || column->data.storage == STORED_C_STRINGS;
}

/* Room for a column's format string. */
struct format {
  char text[16];
};

/* How a result of this type is laid out. */
struct format format_of_type(struct column_type type);
/* What marks a field as UUIDs. */
extern const char uuid_metadata[];

#endif
