/* What a task computes: its key columns and its aggregates, and the words that those come from. */
#ifndef ASK_COLUMNS_QUERY_H
#define ASK_COLUMNS_QUERY_H

#include "core/base/failure.h"
#include "core/wire/column_type.h"
#include "core/wire/schema.h"

enum { NO_INPUT = UINT8_MAX };

struct query_input {
  const char *name;
  bool needs_type; /* It is more than counted. */
};

enum output_kind {
  OUTPUT_KEY,
  OUTPUT_WORD,    /* A count of rows, a sum, a minimum or a maximum. */
  OUTPUT_PRESENT, /* The rows less the nulls. */
  OUTPUT_MEAN,
  OUTPUT_PERCENTILE,
  OUTPUT_DISTINCT,
};

struct query_output {
  const char *name;
  enum output_kind kind;
  uint8_t input;
  uint8_t word, rows, nulls; /* Places in the schema. */
  const char *function;      /* NULL for a key, and where the task's operator decides. */
  uint64_t share;            /* Of a percentile, out of WHOLE_SHARE. */
};

struct query {
  bool is_table;
  size_t key_count, input_count, output_count; /* The keys come first in both lists. */
  struct query_input inputs[MAX_INPUTS];
  struct query_output outputs[2 * ASK_MAX_COLUMNS];
  /* What each word is made of. A count with an input counts its nulls, so that a column which has
   * none costs nothing. */
  uint8_t word_inputs[MAX_WORDS];
  struct schema schema;
  const char *description; /* For struct task_identity. */
  size_t description_size;
};

/* Of a task that is no table. Its schema is the task's own. */
extern const struct query plain_query;

/* Either list may be NULL. The caller frees the result. */
struct query *query_parse(const char *keys, const char *aggregates, struct failure *failure);
/* Says where a sender's description differs. */
int query_compare(const struct query *query, const char *description, size_t size,
                  struct failure *failure);

/* As in "column \"price\"". */
struct input_title {
  char text[160];
};
struct input_title query_input_title(const struct query *query, size_t input);

struct type_conflict {
  struct input_title column;
  const char *known, *given; /* As in "integers". */
};

/* Widens the known types until they hold the given ones too, if that can be done. */
bool query_learn_types(const struct query *query, struct column_types *known,
                       const struct column_types *given, struct type_conflict *conflict);
const char *kind_name(enum type_kind kind);

#endif
