/* The frames of collectives. The header's index is a cell of the pool, and its epoch counts the
 * chunks that the cell has had before. docs/internals/protocol.md describes them. */
#ifndef ASK_WIRE_CHUNK_H
#define ASK_WIRE_CHUNK_H

#include "core/wire/frame_builder.h"

enum {
  CHUNK_AT = HEADER_SIZE + LABEL_SIZE,
  SMALLEST_CHUNK = (MIN_FRAME_LIMIT - CHUNK_AT) / 8 * 8,
  LARGEST_CHUNK = (MAX_FRAME_SIZE - CHUNK_AT) / 8 * 8,
  OFFSET_SIZE = 2,
  LONGEST_SPAN = 1 << 16,
  MOST_PAIRS = 1024,
};

/* Of a query to a full pool: it wants no result, but only word of a missing chunk. */
enum { LABEL_QUIET = 16 };

/* Of a pool of words. */
enum { WORD_SIZE = 4, WORDS_CHUNK_SIZE = CHUNK_WORDS * WORD_SIZE, MOST_MEMBERS = 1 << MEMBER_BITS };

struct label {
  uint32_t operation;
  uint16_t count;  /* Of the elements in this frame. */
  uint16_t member; /* That sent it. */
  uint8_t algorithm, flags;
};

struct chunk {
  struct label label;
  const uint8_t *data;
  size_t size;    /* With padding. */
  uint32_t terms; /* A hash of its call. Only chunks with the same one are combined. */
};

static inline bool chunk_parse(struct chunk *chunk, const struct frame *frame) {
  const uint8_t *in = frame->body;
  if (frame->body_size < LABEL_SIZE)
    return false;
  *chunk = (struct chunk){{load_be32(in), load_be16(in + 4), load_be16(in + 6), in[10], in[11]},
                          in + LABEL_SIZE,
                          frame->body_size - LABEL_SIZE,
                          frame->header.terms};
  return true;
}

static inline void label_write(uint8_t *out, const struct label *label) {
  store_be32(out, label->operation);
  store_be16(out + 4, label->count);
  store_be16(out + 6, label->member);
  store_be16(out + 8, 0);
  out[10] = label->algorithm;
  out[11] = label->flags;
}

/* Returns the place of the body, where the data goes after LABEL_SIZE bytes. */
static inline uint8_t *chunk_begin(struct frame_builder *builder, const struct header *header,
                                   const ask_address *to) {
  frame_builder_flush(builder);
  frame_builder_begin(builder, header, to, MAX_FRAME_SIZE);
  return frame_builder_room(builder, 0);
}

/* Returns the size of the frame. */
static inline size_t chunk_send(struct frame_builder *builder, const struct label *label,
                                size_t data_size) {
  size_t size = LABEL_SIZE + roundup(data_size, 4);
  uint8_t *out = frame_builder_append(builder, size);
  label_write(out, label);
  memset(out + LABEL_SIZE + data_size, 0, size - LABEL_SIZE - data_size);
  frame_builder_flush(builder);
  return HEADER_SIZE + size;
}

static inline size_t label_data_size(const struct label *label, size_t element_size) {
  return label->count * (element_size + (label->flags & LABEL_SPARSE ? OFFSET_SIZE : 0));
}

static inline size_t pairs_in(size_t chunk_size, size_t element_size) {
  return MIN(chunk_size / (element_size + OFFSET_SIZE), MOST_PAIRS);
}

#endif
