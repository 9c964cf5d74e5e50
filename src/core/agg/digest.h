/* The end-to-end check. Each tuple has a term, and the terms add up modulo 2^64. A sum keeps the
 * terms of its parts. A minimum or a maximum discards one, and a wide value's term changes with its
 * form. Whoever merges must own up to the difference. */
#ifndef ASK_AGG_DIGEST_H
#define ASK_AGG_DIGEST_H

#include "core/agg/distinct.h"
#include "core/agg/histogram.h"
#include "core/agg/op.h"
#include "core/wire/key.h"
#include "core/wire/value.h"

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

/* This and digest_of_wide() give what the key's weight multiplies. */
SPECIALISED uint64_t digest_of_narrow(const int64_t *values, size_t words, uint64_t origin) {
  uint64_t sum = -origin;
  for (size_t i = 0; i < words; i++)
    sum += digest_word_weight(i) * (uint64_t)values[i];
  return sum;
}

SPECIALISED uint64_t digest_of_tuple(uint64_t fingerprint, const int64_t *values, size_t words,
                                     uint64_t origin) {
  return digest_term(fingerprint, (int64_t)digest_of_narrow(values, words, origin));
}

/* Linear in a mantissa of up to 64 bits, so that it holds through a switch's cells. */
static inline uint64_t digest_of_value(struct value value) {
  uint64_t weight = 1 + 2 * (uint64_t)value_form(value) * 0xD6E8FEB86659FD93;
  if (LIKELY(value_is_short(value))) {
    int128 mantissa = value_mantissa(value);
    uint64_t high = (uint64_t)((mantissa - (int64_t)mantissa) >> 64);
    return weight * ((uint64_t)mantissa + high * 0xC2B2AE3D27D4EB4F);
  }
  if (!value_has_bytes(value))
    return weight * value_form(value);
  if (value_form(value) > FORM_BYTES)
    return value_form(value) >= FORM_MARKS ? distinct_digest(value) : histogram_digest(value);
  return long_key_hash((struct long_key){value.bytes, value.size},
                       (struct hash_seed){.low = weight + (uint64_t)value.first_limb});
}

static inline uint64_t digest_of_wide(const int64_t *words, const struct schema *schema) {
  uint64_t sum = 0;
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++]))
    sum += digest_word_weight(i) * (schema->ops[i] == ASK_OP_COUNT
                                        ? (uint64_t)*words
                                        : digest_of_value(*(const struct value *)words));
  return sum;
}

#endif
