#include "core/wire/streamed_chunk.h"

#include "core/wire/key.h"

enum { NUMBER_AT = 4, LEVEL_AT = 12, IS_RESULT_AT = 14, LABEL_AT = 16 };

/* TCP's own has 16 bits, and the hosts' results have no other check. */
static uint32_t checksum_of(const uint8_t *bytes, size_t size) {
  return (uint32_t)key_fingerprint(bytes + NUMBER_AT, size - NUMBER_AT);
}

struct block *streamed_chunk_write(const struct streamed_chunk *self) {
  size_t size = LABEL_AT + LABEL_SIZE + self->chunk.size;
  struct block *block = block_new(BLOCK_CHUNK, size);
  if (!block)
    return NULL;
  uint8_t *out = block->bytes;
  store_be64(out + NUMBER_AT, self->number);
  store_be16(out + LEVEL_AT, (uint16_t)self->level);
  store_be16(out + IS_RESULT_AT, self->is_result);
  label_write(out + LABEL_AT, &self->chunk.label);
  memcpy(out + LABEL_AT + LABEL_SIZE, self->chunk.data, self->chunk.size);
  store_be32(out, checksum_of(out, size));
  block->size = (uint32_t)size;
  return block;
}

bool streamed_chunk_parse(struct streamed_chunk *self, const uint8_t *bytes, size_t size) {
  if (size < LABEL_AT + LABEL_SIZE || load_be32(bytes) != checksum_of(bytes, size))
    return false;
  *self = (struct streamed_chunk){load_be64(bytes + NUMBER_AT), load_be16(bytes + LEVEL_AT),
                                  .is_result = load_be16(bytes + IS_RESULT_AT) != 0};
  return chunk_parse(&self->chunk,
                     &(struct frame){.body = bytes + LABEL_AT, .body_size = size - LABEL_AT});
}
