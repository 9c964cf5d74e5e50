/* Keys as the switch holds them: one, two or four 32-bit parts, scrambled reversibly so that the
 * first part is a hash of the whole key. Its high half picks the group, its low bits the cell. */
#ifndef ASK_WIRE_SLOT_KEY_H
#define ASK_WIRE_SLOT_KEY_H

#include "core/wire/frame.h"
#include "core/wire/key.h"
#include "core/wire/layout.h"

/* Keeps the key 0 from scrambling to the blank. */
#define SCRAMBLE_OFFSET 0x632BE59BD9B4E019

static inline uint32_t scramble32(uint32_t x) {
  x = (x + (uint32_t)SCRAMBLE_OFFSET) * 0x9E3779B1U;
  x = (x ^ x >> 16) * 0x85EBCA6BU;
  return x ^ x >> 16;
}

static inline uint32_t unscramble32(uint32_t x) {
  x = (x ^ x >> 16) * 0xA5CB9243U;
  return (x ^ x >> 16) * 0xE8B2F51U - (uint32_t)SCRAMBLE_OFFSET;
}

static inline uint64_t scramble64(uint64_t x) {
  x = (x + SCRAMBLE_OFFSET) * 0x9E3779B97F4A7C15;
  return (x ^ x >> 32) * 0xD6E8FEB86659FD93;
}

static inline uint64_t unscramble64(uint64_t x) {
  x *= 0xCFEE444D8B59A89B;
  return (x ^ x >> 32) * 0xF1DE83E19937733D - SCRAMBLE_OFFSET;
}

/* Whether the key can be told from every other in a group of this many slots. */
SPECIALISED bool slot_key_fits(struct short_key key, unsigned width) {
  if (width == 4)
    return true;
  unsigned room = 4 * width, size = short_key_size(key);
  unsigned last = (uint8_t)(key.low >> (8 * room - 8));
  return (size < room) | ((size == room) & (last - KEY_MARK >= room));
}

/* The narrowest of the layout's groups that fits the key, or 0. It has no branch. */
static inline unsigned slot_key_width(const struct geometry *geometry, struct short_key key) {
  unsigned fitting = (slot_key_fits(key, 1) & (geometry->groups[0] > 0)) |
                     (slot_key_fits(key, 2) & (geometry->groups[1] > 0)) << 1 |
                     (geometry->groups[2] > 0) << 2;
  return fitting & -fitting;
}

static inline bool has_no_blank_part(uint64_t word) {
  return (uint32_t)word && word >> 32;
}

/* Writes a key that fits. Returns false where a part comes out as 0, which a cell reads as blank.
 */
SPECIALISED bool slot_key_encode(uint8_t *out, struct short_key key, unsigned width) {
  if (width == 4) {
    uint64_t tail = scramble64(key.high), head = scramble64(key.low ^ tail);
    store_be64(out, head);
    store_be64(out + 8, tail);
    return has_no_blank_part(head) && has_no_blank_part(tail);
  }
  unsigned room = 4 * width;
  uint64_t mark = short_key_size(key) < room ? short_key_mark(key) : 0;
  uint64_t padded = key.low | mark << (8 * room - 8);
  if (width == 1) {
    store_be32(out, scramble32((uint32_t)padded));
    return load32(out) != 0;
  }
  store_be64(out, scramble64(padded));
  return has_no_blank_part(load64(out));
}

SPECIALISED struct short_key slot_key_decode(const uint8_t *in, unsigned width) {
  if (width == 4) {
    uint64_t tail = load_be64(in + 8);
    return (struct short_key){unscramble64(load_be64(in)) ^ tail, unscramble64(tail)};
  }
  unsigned room = width == 1 ? 4 : 8;
  uint64_t padded = width == 1 ? unscramble32(load_be32(in)) : unscramble64(load_be64(in));
  uint64_t last = padded >> (8 * room - 8);
  uint64_t size = MIN(last - KEY_MARK, room);
  uint64_t mark = size < room ? last : 0;
  return (struct short_key){padded ^ mark << (8 * room - 8), (KEY_MARK + size) << 56};
}

SPECIALISED struct short_tuple *decode_width(struct short_tuple *out, const uint8_t **groups,
                                             uint32_t bits, unsigned width, unsigned value_size) {
  const uint8_t *in = *groups;
  for (; bits; bits &= bits - 1, out++) {
    out->key = slot_key_decode(in, width);
    in += 4 * width;
    out->value = value_size <= 4 ? slot_value_load(in, value_size) : (int64_t)load_be64(in);
    in += value_size;
  }
  *groups = in;
  return out;
}

/* Of a packed row, or of drained cells. Returns how many there are. */
static inline size_t slot_groups_decode(struct short_tuple tuples[ROW_SLOTS],
                                        const struct geometry *geometry, uint32_t bitmap,
                                        const uint8_t *groups, unsigned value_size) {
  struct short_tuple *out =
      decode_width(tuples, &groups, bitmap & geometry->heads[0], 1, value_size);
  out = decode_width(out, &groups, bitmap & geometry->heads[1], 2, value_size);
  return (size_t)(decode_width(out, &groups, bitmap & geometry->heads[2], 4, value_size) - tuples);
}

static inline size_t row_decode(struct short_tuple tuples[ROW_SLOTS],
                                const struct geometry *of_lease, const uint8_t *row) {
  struct row_form form = row_form_of(of_lease, row);
  return slot_groups_decode(tuples, form.geometry, load_be32(row + ROW_BITMAP_AT),
                            row + ROW_HEADER_SIZE, form.value_size);
}

static inline unsigned slot_key_slot(const struct geometry *geometry, const uint8_t *encoded,
                                     unsigned width) {
  unsigned group = (load_be32(encoded) >> 16) * geometry->groups[width / 2] >> 16;
  return geometry->first_slot[width / 2] + width * group;
}

static inline uint32_t slot_key_cell(const uint8_t *encoded, uint32_t cells) {
  return load_be32(encoded) & (cells - 1);
}

#endif
