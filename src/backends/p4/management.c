#include "backends/p4/management.h"

#include <sodium.h>

enum { VERSION_AT = 2, TYPE_AT = 3 };

bool management_parse(struct management *frame, const uint8_t *data, size_t size) {
  if (size < MANAGEMENT_SIZE || data[TYPE_AT] < FRAME_DESCRIBE)
    return false;
  /* Apart from these two bytes, it looks like a full row. */
  uint8_t as_row[MANAGEMENT_SIZE];
  memcpy(as_row, data, sizeof as_row);
  as_row[VERSION_AT] = WIRE_VERSION;
  as_row[TYPE_AT] = FRAME_FULL_ROW;
  struct frame parsed;
  if (!frame_parse(&parsed, as_row, sizeof as_row) || parsed.body_size != FULL_ROW_SIZE)
    return false;
  frame->wire_version = data[VERSION_AT];
  frame->header = parsed.header;
  frame->header.type = data[TYPE_AT];
  memcpy(frame->row, parsed.body, FULL_ROW_SIZE);
  return true;
}

void management_write(uint8_t out[MANAGEMENT_SIZE], const struct management *frame) {
  frame_write_header(out, &frame->header, FULL_ROW_SIZE);
  out[VERSION_AT] = frame->wire_version;
  memcpy(out + HEADER_SIZE, frame->row, FULL_ROW_SIZE);
}

struct management management_frame(uint8_t type, uint32_t index, uint64_t token, uint32_t seq) {
  struct management frame = {.wire_version = WIRE_VERSION,
                             .header = {.type = type, .generation = token, .index = index}};
  store_be32(frame.row + ROW_SEQ_AT, seq);
  return frame;
}

struct management exchange_frame(uint8_t type, unsigned pipe, uint32_t index, uint64_t expected,
                                 uint64_t wanted) {
  struct management frame = management_frame(type, index, expected, pipe);
  store_be32(frame.row + full_row_key_at(0), (uint32_t)(wanted >> 32));
  store_be32(frame.row + full_row_key_at(1), (uint32_t)wanted);
  return frame;
}

uint64_t exchange_wanted(const struct management *frame) {
  return (uint64_t)load_be32(frame->row + full_row_key_at(0)) << 32 |
         load_be32(frame->row + full_row_key_at(1));
}

uint64_t exchange_found(const struct management *answer) {
  return (uint64_t)management_value(answer, 0) << 32 | management_value(answer, 1);
}

bool exchange_succeeded(const struct management *answer) {
  uint64_t found = exchange_found(answer);
  return found == answer->header.generation || found == exchange_wanted(answer);
}

uint8_t note_of(uint32_t first_cell, uint32_t cells) {
  uint32_t region = cells ? (2 * (first_cell % DEVICE_CELLS) + cells) / SMALLEST_REGION : 0;
  return (uint8_t)(first_cell / DEVICE_CELLS << REGION_BITS | region);
}

uint64_t token_with_note(uint64_t token, uint8_t note) {
  return token >> 8 << 8 | note;
}

/* The device compares each half on its own, so neither may look as it does after a boot. */
uint64_t random_token(uint8_t note) {
  uint64_t token;
  do
    randombytes_buf(&token, sizeof token);
  while (!(token >> 32) || !((uint32_t)token >> 8));
  return token_with_note(token, note);
}
