#include "core/wire/words.h"

/* A 64-bit integer is cut into limbs that leave room for the carries of all members. */
enum { LIMB_BITS = 32 - MEMBER_BITS, LIMBS = howmany(64, LIMB_BITS) };

size_t words_size_of(size_t size) {
  return size == sizeof(uint64_t) ? LIMBS * WORD_SIZE : WORD_SIZE;
}

void words_encode(uint8_t *words, const uint8_t *integers, size_t size, size_t count) {
  if (size == WORD_SIZE) {
    memcpy(words, integers, count * size);
    return;
  }
  for (size_t i = 0; i < count; i++, integers += size) {
    uint64_t value = size == 1 ? *integers : size == 2 ? load16(integers) : load64(integers);
    for (size_t bits = 0; bits < 8 * size; bits += LIMB_BITS, words += WORD_SIZE)
      store32(words, (uint32_t)(value >> bits) & ((1U << LIMB_BITS) - 1));
  }
}

void words_decode(uint8_t *integers, const uint8_t *words, size_t size, size_t count) {
  if (size == WORD_SIZE) {
    memcpy(integers, words, count * size);
    return;
  }
  for (size_t i = 0; i < count; i++, integers += size) {
    uint64_t value = 0;
    for (size_t bits = 0; bits < 8 * size; bits += LIMB_BITS, words += WORD_SIZE)
      value += (uint64_t)load32(words) << bits;
    if (size == 1)
      *integers = (uint8_t)value;
    else if (size == 2)
      store16(integers, (uint16_t)value);
    else
      store64(integers, value);
  }
}

void words_turn(uint8_t *out, const uint8_t *words, size_t size) {
  for (size_t at = 0; at < WORDS_CHUNK_SIZE; at += WORD_SIZE)
    store_be32(out + at, at < size ? load32(words + at) : 0);
}

void words_address(struct header *header, const struct pool_place *place, uint32_t members) {
  uint32_t all = (uint32_t)((UINT64_C(1) << members) - 1);
  header->index = header->index << WORDS_CELL_SHIFT | place->index;
  header->offered = header->type == FRAME_CHUNK
                        ? all & ~(1U << place->member)
                        : (uint32_t)(place->member_generation + place->member);
}
