#include "core/wire/messages/words.h"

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
