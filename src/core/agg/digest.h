/* The end-to-end check. Each tuple has a term, and the terms add up modulo 2^64. A sum keeps the
 * terms of its parts. A minimum or a maximum discards one, which whoever merges must own up to. */
#ifndef ASK_AGG_DIGEST_H
#define ASK_AGG_DIGEST_H

#include "core/agg/op.h"
#include "core/wire/key.h"
#include "core/wire/schema.h"

/* The value whose term is 0, and which a row's value cannot beat. */
static inline int64_t digest_neutral(ask_op op) {
  return op == ASK_OP_MIN ? INT32_MAX : op == ASK_OP_MAX ? INT32_MIN : 0;
}

/* Odd, and 1 for the first word. */
static inline uint64_t digest_word_weight(size_t word) {
  return 1 + 2 * word * 0x9E3779B97F4A7C15;
}

/* The sum of the neutral words, each with its weight. */
static inline uint64_t digest_origin(const struct schema *schema) {
  uint64_t origin = 0;
  for (size_t i = 0; i < schema->words; i++)
    origin += digest_word_weight(i) * (uint64_t)digest_neutral(schema->ops[i]);
  return origin;
}

SPECIALISED uint64_t digest_of_tuple(uint64_t fingerprint, const int64_t *values, size_t words,
                                     uint64_t origin) {
  uint64_t sum = -origin;
  for (size_t i = 0; i < words; i++)
    sum += digest_word_weight(i) * (uint64_t)values[i];
  return digest_term(fingerprint, (int64_t)sum);
}

#endif
