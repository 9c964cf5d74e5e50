/* The frames that travel over UDP. docs/internals/protocol.md tells how they are used, frames.h has
 * the types and flags, and chunk.h the bodies of groups. Integers are big-endian. The header:
 *
 *   offset  size
 *    0      2     WIRE_MAGIC
 *    2      1     WIRE_VERSION
 *    3      1     type
 *    4      1     flags
 *    5      1     WIRE_SHAPE
 *    6      2     size with the header: a multiple of 4, at most MAX_FRAME_SIZE
 *    8      8     generation: the random token of a channel, a lease or a pool
 *   16      4     index
 *   20      4     epoch
 *   24      4     offered, sent_at or terms, as in struct header
 *   28      4     checksum; 0 with FLAG_UNCHECKED, and from a controller to its P4 device
 *
 * The checksum takes the other little-endian 32-bit words with `a += word, b += a` in 64 bits, and
 * is checksum_of_sums(a, b). The bodies:
 *
 *   ROWS               packed rows, and zeros to the end of a word
 *   FULL_ROW           one full row
 *   PROBE, ATTACH      the size that it stands for (4), and zeros up to that size. With full rows,
 *                      which have one size, the body has only 12 bytes
 *   ROWS_ACK           pairs of a seq (4) and a mask (4), whose bit n acknowledges seq + n
 *   PROBE_ACK          the probe's size (4), and zeros (4)
 *   SWAP, READ, CLEAR  a range: the first index, the end index and the largest reply (4 each).
 *                      Indexes count from the start of the lease's region
 *   SEED               a range, and a row for each index in it
 *
 * A row begins with its seq, its epoch and a bitmap (4 each). The bitmap is as in layout.h, with
 * slot 0 as its lowest bit. No frame names the layout. Values are signed.
 *  - A packed row goes on with each group that is present: its key parts, and then its value. With
 *    64-bit cells, its epoch also gives its form, as in sizes.h. From a switch, a row without
 *    groups stands for absorbed rows: its seq and epoch are an ACK, which the receiver passes on.
 *  - A full row goes on with 32 slots of a key part (4) and a value (4). A group's value is in its
 *    last slot. Only sums in the paper's layout use full rows.
 * A sender sets the epoch's top bit in a row that must pass the switch unabsorbed.
 *
 * A switch ignores a frame that is stamped, or whose index does not hold its generation. It sets
 * FLAG_STAMPED and the lease's epoch in all that it sends. For each row of a channel whose window
 * has W rows:
 *  1. It drops the row if seq <= max_seq - W, and otherwise raises max_seq.
 *  2. On even laps of W rows from the first seq, it sets bit seq % W of `seen`, and takes a 1 there
 *     for a repeat. On odd laps it clears that bit, and takes a 0 for a repeat.
 *  3. A repeat gets its stored bitmap. A new row of the current epoch offers each group to its cell
 *     in copy epoch % 2. Group g of a packed row then tries the same index of groups g ^ 1, g ^ 2
 *     and g ^ 3 of its width, since one miss makes a whole frame go on. The bitmap of the groups
 *     that found no cell is stored.
 *  4. It acknowledges a row with no bit left, and forwards any other packed row. Any other full row
 *     goes back to its sender, as does every repeat of one.
 * It relays probes and the receiver's ACKs, and answers these with their own type:
 *
 *   type   obeyed in epoch  effect                            reply
 *   SEED   the current      offers its rows to the idle copy  the range
 *   SWAP   the next         moves to that epoch               the range, obeyed or not
 *   READ   the current      none                              the range covered, and the cells
 *   CLEAR  the current      blanks the idle copy's cells      the range covered
 *
 * A read's reply has, for each index with an occupied cell, a bitmap and each group's key and
 * value. The third word of its range is the size of those values, 4 or 8. For min and max, each
 * index of each copy also sums the digest_term() of the values that it discards. The reply has the
 * total (8) after its range, and a clear blanks those sums.
 *
 * With full rows, the body of a seed, read or clear is a full row, and the reply is that row filled
 * in. Its seq is only echoed, and its epoch is 0, which no range has for its end. The low bits of a
 * group's first key part name the cell. A Tofino's register gives one word for each frame, so READ
 * puts the cells' key parts in the slots' values, and READ_VALUES their values.
 *
 * A switch that frames are addressed to learns the receiver's address from the lease's frames (with
 * full rows, from attaches and swaps), and a sender's from its channel's. With a switch on the
 * path, senders address the receiver, and the receiver addresses the controller, as does a sender
 * that reaches both over loopback. The controller passes an unstamped frame to the switch, and
 * sends a stamped one back with FLAG_RETURNED, which is how `ask conform` sees it. */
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
