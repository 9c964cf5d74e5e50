/* The frames of collectives, whose use docs/internals/protocol.md tells. The header's index is a
 * cell of the pool, and its epoch counts the chunks that the cell has had before. Frames to a pool
 * bear its token, and those to member m a second token plus m. The body begins with a label:
 *
 *   offset  size
 *    0      4     the operation, as in group/pool/kernel.h
 *    4      2     the number of elements
 *    6      2     the member that sent it, or from a pool the pool's own number
 *    8      2     0
 *   10      1     an ask_algorithm
 *   11      1     the LABEL_ flags
 *
 * Little-endian elements follow, then their rising 16-bit offsets if it is sparse, and zeros up to
 * a multiple of 4. A frame without data has only the member and the flags in its label. In place of
 * the terms, a query says how often its chunk was sent again. A full pool echoes that in
 * FRAME_MISSING, so that one loss leads to one resend.
 *
 * A chunk of integers ends in a check (group/rank/calls/check.h), which the label counts as
 * elements:
 *
 *   a sum            the digest, in limbs as wide as an element, whose top bits are left for the
 *                    carries. In a sparse sum they take the offsets after the chunk's span
 *   a sum with wrap  that; an element that is 1 if the rank has a value large enough to wrap; and 4
 *                    or 8 bytes of weighted sums that wrap
 *   any other        8 bytes of digest. A pool adds two, less the digest of the values it drops
 *
 * A pool of words, in a P4 device, keeps no addresses or labels and only adds. It differs thus:
 *  - Members send to the device's own address. Every frame has a label, which names a sum of i32,
 *    and CHUNK_WORDS big-endian words, as in group/rank/calls/integers.c. A query is the chunk
 * again.
 *  - The index is cell << WORDS_CELL_SHIFT | pool.
 *  - In place of the terms, a chunk has a bit for each other member. Any other frame has the low
 *    half of the member's token there, whose high half is the pool's.
 *  - Before its first call, a member sends FRAME_REPLICA, whose epoch asks for one of its port's
 *    copies of each result. The answer's first word is 0 if that copy is taken. */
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
