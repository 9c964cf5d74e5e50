/* The frames with which a controller manages a P4 device, and the tokens that they carry. Each has
 * a full row for a body and 0 for a checksum, and comes back stamped, with the same type. The
 * device takes all but the first only from the controller's port.
 *
 *   DESCRIBE      gives the program's version, target, pipes, layout and sizes.
 *   EXCHANGE_*    replaces a channel's or a lease's token, if it is the header's. Slots 0 and 1
 *                 have the new one in their keys, and bring back the old in their values. The seq
 *                 names the pipe.
 *   RESET_WINDOW  clears one `seen` bit of a channel and sets its `max_seq`, both by the row's seq.
 *   BLANK         clears one index of one copy of a lease, and sets its epoch to 0. Every slot's
 *                 key has the index, and the header's epoch names the copy.
 *   BLANK_POOL    zeroes one cell of a pool, and puts it in the lap before the first. The index is
 *                 cell << 8 | pool.
 *
 * A token never returns to an earlier value, so a late or repeated frame changes nothing. */
#ifndef ASK_P4_MANAGEMENT_H
#define ASK_P4_MANAGEMENT_H

#include "core/wire/frame.h"
#include "p4/device.h"

enum { MANAGEMENT_SIZE = HEADER_SIZE + FULL_ROW_SIZE };

struct management {
  uint8_t wire_version;
  struct header header;
  uint8_t row[FULL_ROW_SIZE];
};

/* Accepts every wire version, so that a mismatch can be named. */
bool management_parse(struct management *frame, const uint8_t *data, size_t size);
void management_write(uint8_t out[MANAGEMENT_SIZE], const struct management *frame);

struct management management_frame(uint8_t type, uint32_t index, uint64_t token, uint32_t seq);
struct management exchange_frame(uint8_t type, unsigned pipe, uint32_t index, uint64_t expected,
                                 uint64_t wanted);

static inline uint32_t management_value(const struct management *frame, unsigned slot) {
  return load_be32(frame->row + full_row_value_at(slot));
}

uint64_t exchange_wanted(const struct management *frame);
/* What the device held when the frame reached it. */
uint64_t exchange_found(const struct management *answer);
/* Also if an earlier copy of the frame did the work. */
bool exchange_succeeded(const struct management *answer);

/* With no cells, the note is of no region, and no frame can use its token. */
uint8_t note_of(uint32_t first_cell, uint32_t cells);
uint64_t token_with_note(uint64_t token, uint8_t note);
uint64_t random_token(uint8_t note);

static inline unsigned pipe_of(uint64_t token) {
  return (uint8_t)token >> REGION_BITS;
}

#endif
