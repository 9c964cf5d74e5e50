/* A switch's cell adds up one integer. So where a key has several words, or one that may be a
 * decimal, a tuple crosses the switch in parts: one for each word, with a byte after the key that
 * gives the word and its decimal places. */
#ifndef ASK_AGG_PARTS_H
#define ASK_AGG_PARTS_H

#include "core/agg/op.h"
#include "core/wire/key.h"

enum { PART_PLACES = 16, MOST_PARTS = KEY_MARK / PART_PLACES };

static inline bool schema_has_parts(const struct schema *schema) {
  return schema->words > 1 || schema->is_table;
}

static inline bool schema_fits_cells(const struct schema *schema) {
  return !schema_has_parts(schema) || (schema_only_adds(schema) && schema->words <= MOST_PARTS);
}

/* Of a wide tuple. Returns how many there are, or 0 if it cannot go in parts. */
size_t parts_split(struct short_tuple parts[MOST_PARTS], struct long_key key, const int64_t *words,
                   const struct schema *schema);
/* The wide tuple that a part stands for. Returns false for what is no part. */
bool part_widen(const struct short_tuple *part, const struct schema *schema, struct short_key *key,
                int64_t words[2 * MOST_PARTS]);

#endif
