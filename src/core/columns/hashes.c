#include "core/columns/hashes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The mantissa does not end in 0, unless it and the exponent are 0. */
static inline uint64_t hash_of(int128 mantissa, int64_t exponent) {
  uint8_t bytes[sizeof mantissa + sizeof exponent];
  store128(bytes, (uint128)mantissa);
  store64(bytes + sizeof mantissa, (uint64_t)exponent);
  return XXH3_64bits(bytes, sizeof bytes);
}

static inline uint64_t hash_of_integer(int64_t integer, int exponent) {
  for (; integer && integer % 10 == 0; integer /= 10)
    exponent++;
  return hash_of(integer, integer ? exponent : 0);
}

static inline uint64_t hash_of_number(const ask_number *number) {
  if (UNLIKELY(number->kind))
    return hash_of(0, number->kind != ASK_NUMBER_INFINITE ? FORM_NAN
                      : number->high < 0                  ? FORM_MINUS_INFINITY
                                                          : FORM_INFINITY);
  int128 mantissa = number_mantissa(number);
  int exponent = number->exponent;
  for (; mantissa != (int64_t)mantissa; mantissa /= 10, exponent++)
    if (mantissa % 10)
      return hash_of(mantissa, exponent);
  return hash_of_integer((int64_t)mantissa, exponent);
}

bool hashes_of_vector(uint64_t *restrict hashes, struct vector *vector) {
  if (vector->form == VECTOR_DOUBLES)
    vector_order_doubles(vector, true);
  for (size_t i = 0; i < vector->count; i++) {
    if (vector->form == VECTOR_INTEGERS)
      hashes[i] = hash_of_integer(vector->integers[i], vector->exponent);
    else if (vector->form == VECTOR_NUMBERS)
      hashes[i] = hash_of_number(&vector->numbers[i]);
    else if (vector->bytes[i].size <= MOST_HASHED_BYTES)
      hashes[i] = XXH3_64bits(vector->bytes[i].bytes, vector->bytes[i].size);
    else
      return false;
  }
  return true;
}
