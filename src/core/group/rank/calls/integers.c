#include "core/group/rank/calls/integers.h"

#include "core/wire/messages/words.h"

/* A limb leaves room for the carries of all members of a pool of words. */
enum { LIMB_BITS = 32 - MEMBER_BITS };

static uint64_t sign_bit_of(struct integer_type type) {
  return (uint64_t)type.is_signed << (8 * type.size - 1);
}

/* How far it is above the type's lowest. */
static uint64_t load_biased(struct integer_type type, const uint8_t *at) {
  uint64_t bits = type.size == 1   ? *at
                  : type.size == 2 ? load16(at)
                  : type.size == 4 ? load32(at)
                                   : load64(at);
  return bits ^ sign_bit_of(type);
}

__int128 integer_load(struct integer_type type, const uint8_t *at) {
  return (__int128)load_biased(type, at) - sign_bit_of(type);
}

void integer_store(struct integer_type type, uint8_t *at, __int128 value) {
  if (type.size == 1)
    *at = (uint8_t)value;
  else if (type.size == 2)
    store16(at, (uint16_t)value);
  else if (type.size == 4)
    store32(at, (uint32_t)value);
  else
    store64(at, (uint64_t)value);
}

bool integers_have_zero(struct integer_type type, const uint8_t *integers, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!integer_load(type, integers + i * type.size))
      return true;
  return false;
}

size_t integers_size_in_words(struct integer_type type) {
  return howmany(8 * type.size, LIMB_BITS) * WORD_SIZE;
}

void integers_to_words(struct integer_type type, uint8_t *words, const uint8_t *integers,
                       size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint64_t value = load_biased(type, integers + i * type.size);
    for (size_t bits = 0; bits < 8 * type.size; bits += LIMB_BITS, words += WORD_SIZE)
      store32(words, (uint32_t)(value >> bits) & ((1U << LIMB_BITS) - 1));
  }
}

bool integers_from_words(struct integer_type type, uint8_t *integers, const uint8_t *words,
                         size_t count, uint32_t ranks, uint32_t divisor) {
  __int128 biases = ranks * integer_lowest(type);
  bool all_fit = true;
  for (size_t i = 0; i < count; i++) {
    __int128 value = biases;
    for (size_t bits = 0; bits < 8 * type.size; bits += LIMB_BITS, words += WORD_SIZE)
      value += (__int128)load32(words) << bits;
    if (divisor > 1)
      value = type.size < 8 ? (int64_t)value / divisor : value / divisor;
    all_fit &= integer_fits(type, value);
    integer_store(type, integers + i * type.size, value);
  }
  return all_fit;
}
