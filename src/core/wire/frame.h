/* The frames that travel over UDP. docs/internals/protocol.md describes them. Integers are
 * big-endian. */
#ifndef ASK_WIRE_FRAME_H
#define ASK_WIRE_FRAME_H

#include "core/wire/layout.h"
#include "core/wire/sizes.h"

/* Close to the wrap, so that every long run crosses it. */
#define FIRST_SEQ ((uint32_t)(-4 * WINDOW_SIZE))

/* With a key, frames are sealed unless their token has this bit. Tokens are handed out over control
 * connections, so nobody on the way can make a sealed one clear. */
#define TOKEN_CLEAR (UINT64_C(1) << 63)
/* Its switch sees a batch of frames as one packet, as XDP does in generic mode, so hosts make none.
 */
#define TOKEN_UNBATCHED (UINT64_C(1) << 62)

struct header {
  uint8_t type;
  uint8_t flags;
  uint64_t generation;
  uint32_t index; /* Of the channel or the lease. */
  uint32_t epoch;
  union {
    uint32_t offered; /* Tuples that the sender has put into rows so far, for the swap policy. */
    uint32_t sent_at; /* Of a probe, in microseconds. Its answer echoes it. */
    uint32_t terms;   /* Of a chunk. */
  };
};

struct frame {
  struct header header;
  const uint8_t *body;
  size_t body_size;
};

static inline bool frame_goes_to_sender(uint8_t type) {
  return (type >= FRAME_ROWS_ACK && type <= FRAME_PROBE_ACK) || type >= FRAME_RESULT;
}

/* Of what a switch gives out. It turns every full row round. */
static inline bool frame_ends_at_sender(uint8_t type) {
  return frame_goes_to_sender(type) || type == FRAME_FULL_ROW;
}

static inline bool frame_is_of_group(uint8_t type) {
  return type >= FRAME_CHUNK && type <= FRAME_REPLICA;
}

static inline bool frame_is_of_lease(uint8_t type) {
  return type >> TYPE_LEASE_BIT & 1;
}

/* The distance from b forward to a, across the wrap. */
static inline int32_t seq_diff(uint32_t a, uint32_t b) {
  return (int32_t)(a - b);
}

/* Bytes past the size that the header gives are padding. */
bool frame_parse(struct frame *frame, const uint8_t *data, size_t size);
/* The body, a multiple of 4 bytes, follows at out + HEADER_SIZE. Returns the frame's size. */
size_t frame_write_header(uint8_t *out, const struct header *header, size_t body_size);
void frame_set_checksum(uint8_t *data);
/* Of a frame that parses. */
bool frame_checksum_holds(const uint8_t *data);

/* How a packed row's groups lie. In a uniform row, a group's place says nothing of its cell. */
struct row_form {
  const struct geometry *geometry;
  unsigned value_size;
  bool is_uniform;
};

static inline struct row_form row_form_of(const struct geometry *of_lease, const uint8_t *row) {
  uint32_t epoch = load_be32(row + ROW_EPOCH_AT), width = epoch >> ROW_WIDTH_SHIFT & 3;
  return (struct row_form){width ? &uniform_geometries[width - 1] : of_lease, row_value_size(epoch),
                           width != 0};
}

/* Of 1, 2 or 4 bytes. It follows a key, so a whole word can be read that ends with it. */
static inline int32_t slot_value_load(const uint8_t *value, unsigned size) {
  unsigned unused = 32 - 8 * size;
  return (int32_t)(load_be32(value + size - 4) << unused) >> unused;
}

static inline uint32_t row_epoch(const uint8_t *row) {
  return load_be32(row + ROW_EPOCH_AT) & ~(uint32_t)ROW_FORM_MASK;
}

/* The size of the packed row at `row`, or 0 if it is malformed or does not end by `end`. */
static inline size_t row_size(const struct geometry *geometry, const uint8_t *row,
                              const uint8_t *end) {
  if (end - row < ROW_HEADER_SIZE)
    return 0;
  uint32_t bitmap = load_be32(row + ROW_BITMAP_AT);
  struct row_form form = row_form_of(geometry, row);
  size_t size = ROW_HEADER_SIZE + geometry_packed_size(form.geometry, bitmap, form.value_size);
  return (bitmap & ~form.geometry->all_heads) || size > (size_t)(end - row) ? 0 : size;
}

/* The body of a read's reply, with packed rows. */
struct read_reply {
  uint32_t value_size;
  uint64_t discarded;
  const uint8_t *lines, *end;
};

/* The body has a range. Returns false if it is malformed before its lines. */
static inline bool read_reply_parse(struct read_reply *reply, const struct frame *frame) {
  uint32_t form = load_be32(frame->body + 8);
  size_t lines_at = RANGE_SIZE + (form & READ_HAS_DISCARDED ? DISCARDED_SIZE : 0);
  if (frame->body_size < lines_at)
    return false;
  *reply = (struct read_reply){form & ~READ_HAS_DISCARDED,
                               lines_at > RANGE_SIZE ? load_be64(frame->body + RANGE_SIZE) : 0,
                               frame->body + lines_at, frame->body + frame->body_size};
  return reply->value_size == 4 || reply->value_size == 8;
}

static inline size_t full_row_key_at(unsigned slot) {
  return ROW_HEADER_SIZE + 8 * (size_t)slot;
}

static inline size_t full_row_value_at(unsigned slot) {
  return full_row_key_at(slot) + 4;
}

void row_expand(uint8_t *full, const uint8_t *packed, const struct geometry *geometry);
/* Makes the body of a FRAME_FULL_ROW a packed row in `scratch`. Returns false if it is malformed.
 */
bool row_compact(struct frame *frame, uint8_t scratch[MAX_ROW_SIZE],
                 const struct geometry *geometry);

#endif
