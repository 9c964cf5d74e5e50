/* The types of a result's columns, which follow from those that the senders pushed. */
#ifndef ASK_COLUMNS_RESULT_H
#define ASK_COLUMNS_RESULT_H

#include "core/agg/shard.h"
#include "core/columns/query.h"

struct result_terms {
  const struct query *query;
  const struct schema *schema;
  ask_value_type value_type;
  unsigned decimals;
  struct column_types types;
  bool has_windows; /* So each key begins with a number that is no column. */
};

/* Before any sender has told its types. */
void result_terms_init(struct result_terms *terms, const struct query *query,
                       const struct schema *schema, ask_value_type value_type, unsigned decimals);

void result_forget_types(struct result_terms *terms);

struct column_type result_type(const struct result_terms *terms, size_t index);
/* For the store, which then refuses totals that those types cannot hold. */
void result_check(const struct result_terms *terms, struct total_check *check);

/* These two messages say the same, but only the first names the key. */
void result_refuse_misfit(const struct result_terms *terms, const struct misfit *misfit,
                          struct failure *failure, struct failure *for_others);

#endif
