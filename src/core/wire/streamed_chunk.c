#include "core/wire/streamed_chunk.h"

#include "core/wire/key.h"

enum { NUMBER_AT = 4, TREE_AT = 12, STEP_AT = 14, TERMS_AT = 16, LABEL_AT = 20 };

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
  store_be16(out + TREE_AT, self->tree);
  store_be16(out + STEP_AT, self->step);
  store_be32(out + TERMS_AT, self->chunk.terms);
  label_write(out + LABEL_AT, &self->chunk.label);
  memcpy(out + LABEL_AT + LABEL_SIZE, self->chunk.data, self->chunk.size);
  store_be32(out, checksum_of(out, size));
  block->size = (uint32_t)size;
  return block;
}

bool streamed_chunk_parse(struct streamed_chunk *self, const uint8_t *bytes, size_t size) {
  if (size < LABEL_AT + LABEL_SIZE || load_be32(bytes) != checksum_of(bytes, size))
    return false;
  *self = (struct streamed_chunk){load_be64(bytes + NUMBER_AT), bytes[TREE_AT + 1],
                                  .step = bytes[STEP_AT + 1]};
  struct frame frame = {{.terms = load_be32(bytes + TERMS_AT)}, bytes + LABEL_AT, size - LABEL_AT};
  return self->step < STEPS && frame.body_size <= LABEL_SIZE + LARGEST_CHUNK &&
         chunk_parse(&self->chunk, &frame);
}
