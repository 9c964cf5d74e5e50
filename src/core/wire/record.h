/* A narrow tuple as it travels where no switch reads it, and as the state file stores it:
 *  - A tag byte. Its low 5 bits are the key's size, where 31 means that a little-endian size (2)
 *    follows. Its high 3 bits are the first word's size code: 0 to 6 bytes, or 7 for 8.
 *  - The key, and the first word. Each further word has its size code in a byte before it.
 * A word is the value less 1, in zigzag and little-endian, without its high zeros.
 * These calls touch up to BLOCK_SLACK bytes past a record. */
#ifndef ASK_WIRE_RECORD_H
#define ASK_WIRE_RECORD_H

#include "core/wire/key.h"

enum { TAG_KEY_BITS = 5, TAG_LONG_KEY = (1 << TAG_KEY_BITS) - 1, LARGEST_SIZE_CODE = 7 };

static inline size_t record_size_bound(size_t key_size, size_t words) {
  return 2 + key_size + 9 * words;
}

/* Zigzag, around 1: the most common value then takes no room. */
static inline uint64_t word_encode(int64_t value) {
  uint64_t less_one = (uint64_t)value - 1;
  return less_one << 1 ^ (uint64_t)((int64_t)less_one >> 63);
}

static inline unsigned word_size_code(uint64_t encoded) {
  unsigned size = (71 - (unsigned)__builtin_clzll(encoded | 1)) / 8 - !encoded;
  return MIN(size, LARGEST_SIZE_CODE);
}

static inline unsigned word_size(unsigned code) {
  return code + (code == LARGEST_SIZE_CODE);
}

/* With a short key. */
SPECIALISED size_t record_size(size_t key_size, const int64_t *values, size_t words) {
  size_t size = key_size + words;
  for (size_t i = 0; i < words; i++)
    size += word_size(word_size_code(word_encode(values[i])));
  return size;
}

static inline int64_t word_decode(const uint8_t *in, unsigned code) {
  static const uint64_t masks[] = {0,          0xFF,         0xFFFF,         0xFFFFFF,
                                   0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, UINT64_MAX};
  uint64_t encoded = load64(in) & masks[code];
  return (int64_t)((encoded >> 1 ^ -(encoded & 1)) + 1);
}

static inline uint128 zigzag(int128 value) {
  return (uint128)value << 1 ^ (uint128)(value >> 127);
}

static inline int128 unzigzag(uint128 encoded) {
  return (int128)(encoded >> 1 ^ -(encoded & 1));
}

static inline unsigned significant_bytes(uint128 value) {
  uint64_t high = (uint64_t)(value >> 64), top = high ? high : (uint64_t)value;
  return (high ? 8 : 0) + (71 - (unsigned)__builtin_clzll(top | 1)) / 8 - !top;
}

/* Reads 16 bytes, and keeps the first `size`. */
static inline uint128 load_low_bytes(const uint8_t *in, unsigned size) {
  static const uint8_t masks[32] = {[0 ... 15] = 0xFF};
  return load128(in) & load128(masks + 16 - size);
}

/* Leaves the tag to the caller, and returns the key's end. */
static inline uint8_t *record_write_key(uint8_t *tag, struct long_key key) {
  store16(tag + 1, (uint16_t)key.size);
  /* GCC makes a branch of a comparison here, and keys such as URLs lie on both sides of it. */
  uint32_t is_written = (TAG_LONG_KEY - 1 - key.size) >> 31;
  return long_key_copy(tag + 1 + 2 * is_written, key);
}

static inline struct long_key record_read_key(const uint8_t *tag) {
  uint32_t size = *tag & TAG_LONG_KEY, written = load16(tag + 1);
  if (LIKELY(size <= SHORT_KEY_SIZE))
    return (struct long_key){tag + 1, size};
  /* No second branch, since keys such as URLs lie on both sides of it. */
  uint32_t is_written = -(uint32_t)(size == TAG_LONG_KEY);
  return (struct long_key){tag + 1 + (2 & is_written), size ^ ((size ^ written) & is_written)};
}

/* Each word after the first has its size code in a byte before it. Returns the record's end. */
SPECIALISED uint8_t *record_write_words(uint8_t *tag, unsigned key_tag, uint8_t *out,
                                        const int64_t *values, size_t words) {
  for (size_t i = 0; i < words; i++) {
    uint64_t encoded = word_encode(values[i]);
    unsigned code = word_size_code(encoded);
    if (i)
      *out++ = (uint8_t)code;
    else
      *tag = (uint8_t)(code << TAG_KEY_BITS | key_tag);
    store64(out, encoded);
    out += word_size(code);
  }
  return out;
}

SPECIALISED uint8_t *record_write_short(uint8_t *out, struct short_key key, const int64_t *values,
                                        size_t words) {
  unsigned size = short_key_size(key);
  memcpy(out + 1, &key, sizeof key);
  return record_write_words(out, size, out + 1 + size, values, words);
}

static inline uint8_t *record_write_long(uint8_t *tag, struct long_key key, const int64_t *values,
                                         size_t words) {
  return record_write_words(tag, MIN(key.size, TAG_LONG_KEY), record_write_key(tag, key), values,
                            words);
}

/* `in` is before `end`. Returns the record's end, or NULL if that lies past `end`. */
SPECIALISED const uint8_t *record_read(const uint8_t *in, const uint8_t *end, struct long_key *key,
                                       int64_t *values, size_t words) {
  unsigned code = *in >> TAG_KEY_BITS;
  *key = record_read_key(in);
  size_t at = (size_t)(key->bytes - in) + key->size, left = (size_t)(end - in);
  for (size_t i = 0; i < words && at <= left; i++) {
    if (i)
      code = in[at++] & LARGEST_SIZE_CODE;
    values[i] = word_decode(in + at, code);
    at += word_size(code);
  }
  return at <= left ? in + at : NULL;
}

/* As short_key_from(), with no branch on the size of most keys. */
static inline bool record_short_key(struct short_key *out, struct long_key key) {
  if (key.size >= SHORT_KEY_SIZE)
    return short_key_from(out, key.bytes, key.size);
  uint128 bytes = load_low_bytes(key.bytes, key.size);
  *out = (struct short_key){(uint64_t)bytes,
                            (uint64_t)(bytes >> 64) | (uint64_t)(KEY_MARK + key.size) << 56};
  return true;
}

#endif
