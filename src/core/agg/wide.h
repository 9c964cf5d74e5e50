/* The words of wide tuples. */
#ifndef ASK_AGG_WIDE_H
#define ASK_AGG_WIDE_H

#include "core/agg/digest.h"
#include "core/agg/number.h"
#include "core/wire/schema.h"

static inline void wide_from_narrow(int64_t *wide, const int64_t *narrow,
                                    const struct schema *schema) {
  for (size_t i = 0; i < schema->words; wide += wide_word_size(schema->ops[i++]))
    if (schema->ops[i] == ASK_OP_COUNT)
      *wide = narrow[i];
    else
      *(struct value *)wide = value_of_integer(narrow[i]);
}

/* `at` is a word with this operator. */
static inline struct value word_as_value(const int64_t *at, ask_op op, bool is_wide) {
  return is_wide && op != ASK_OP_COUNT ? *(const struct value *)at : value_of_integer(*at);
}

/* For a sum, a minimum or a maximum. Two short numbers of one form need no call. */
SPECIALISED void value_merge(ask_op op, struct value *total, struct value value,
                             struct arena *arena) {
  bool are_alike = value_form(*total) == value_form(value) && value_is_short(value);
  if (op == ASK_OP_SUM) {
    if (LIKELY(are_alike && value.high < INT64_MAX &&
               value_add_bits(total, value.low - value_form(value), value.high)))
      return;
  } else if (LIKELY(are_alike)) {
    if (op == ASK_OP_MIN ? value_bits(value) < value_bits(*total)
                         : value_bits(value) > value_bits(*total))
      *total = value;
    return;
  }
  if (!value_form(*total) && value_is_short(value))
    *total = value;
  else if (op == ASK_OP_SUM)
    value_add(total, value, arena);
  else
    value_keep_extreme(total, value, op == ASK_OP_MAX ? 1 : -1, arena);
}

/* Returns what that takes from the two tuples' digests. Totals that are new take the words as they
 * are. */
SPECIALISED uint64_t wide_merge(int64_t *totals, const int64_t *words, const struct schema *schema,
                                bool are_new, struct arena *arena) {
  uint64_t discarded = 0;
  for (size_t i = 0, at = 0; i < schema->words; at += wide_word_size(schema->ops[i++])) {
    ask_op op = schema->ops[i];
    if (op == ASK_OP_COUNT) {
      totals[at] = (int64_t)((uint64_t)totals[at] + (uint64_t)words[at]);
      continue;
    }
    struct value *total = (struct value *)(totals + at),
                 value = *(const struct value *)(words + at);
    if (UNLIKELY(op_is_sketch(op))) {
      discarded +=
          digest_word_weight(i) * (op == OP_HISTOGRAM ? histogram_merge(total, value, schema, arena)
                                                      : distinct_merge(total, value, arena));
      continue;
    }
    uint64_t both = are_new ? 0 : digest_of_value(*total) + digest_of_value(value);
    value_merge(op, total, value, arena);
    discarded += are_new ? 0 : digest_word_weight(i) * (both - digest_of_value(*total));
  }
  return discarded;
}

#endif
