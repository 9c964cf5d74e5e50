/* Keys as the hosts hold them. Most fit two words, and then compare and hash without a loop. */
#ifndef ASK_WIRE_KEY_H
#define ASK_WIRE_KEY_H

#include "core/base/base.h"

/* A key shorter than its container is padded with zeros, and the container's last byte is
 * KEY_MARK + its size. A key that fills the container stands as it is, unless it ends in such a
 * byte. These are lead bytes in UTF-8, so no text ends in one. */
enum {
  KEY_MARK = 0xC0,
  TINY_KEY_SIZE = 8,
  SHORT_KEY_SIZE = 16,
  KEY_MARK_LONG = KEY_MARK + SHORT_KEY_SIZE
};

/* Never all zero, so that zeroed memory is blank. */
struct short_key {
  uint64_t low, high;
};

struct long_key {
  const uint8_t *bytes;
  uint32_t size;
};

struct short_tuple {
  struct short_key key;
  int64_t value;
};

static inline bool short_key_equal(struct short_key a, struct short_key b) {
  return ((a.low ^ b.low) | (a.high ^ b.high)) == 0;
}

static inline bool short_key_blank(struct short_key key) {
  return (key.low | key.high) == 0;
}

static inline unsigned short_key_mark(struct short_key key) {
  return key.high >> 56;
}

static inline unsigned short_key_size(struct short_key key) {
  unsigned size = short_key_mark(key) - KEY_MARK;
  return MIN(size, SHORT_KEY_SIZE);
}

static inline struct long_key short_key_bytes(const struct short_key *key) {
  return (struct long_key){(const uint8_t *)key, short_key_size(*key)};
}

/* Returns false for a key that has to travel as a long one. */
static inline bool short_key_from(struct short_key *key, const uint8_t *bytes, size_t size) {
  if (size > SHORT_KEY_SIZE)
    return false;
  if (size == SHORT_KEY_SIZE) {
    *key = (struct short_key){load64(bytes), load64(bytes + 8)};
    return short_key_mark(*key) - KEY_MARK > SHORT_KEY_SIZE && !short_key_blank(*key);
  }
  /* Overlapping loads, since a copy of variable size is a call. */
  uint64_t low = 0, high = 0;
  if (size >= 8) {
    low = load64(bytes);
    high = load64(bytes + size - 8) >> 8 >> (8 * (15 - size));
  } else if (size >= 4) {
    low = load32(bytes) | (uint64_t)load32(bytes + size - 4) << (8 * (size - 4));
  } else if (size) {
    low = bytes[0] | (uint64_t)bytes[size / 2] << (8 * (size / 2)) |
          (uint64_t)bytes[size - 1] << (8 * (size - 1));
  }
  *key = (struct short_key){low, high | (uint64_t)(KEY_MARK + size) << 56};
  return true;
}

/* A tiny key has a container of one word, and is never 0. Returns false for a key that needs more.
 */
static inline bool tiny_key_from(uint64_t *tiny, struct short_key key) {
  unsigned size = short_key_mark(key) - KEY_MARK, last = (unsigned)(key.low >> 56) - KEY_MARK;
  *tiny = key.low | (key.high & -(uint64_t)(size < TINY_KEY_SIZE));
  return (size < TINY_KEY_SIZE) | ((size == TINY_KEY_SIZE) & (last >= TINY_KEY_SIZE) & !!key.low);
}

static inline struct short_key short_key_of_tiny(uint64_t tiny) {
  unsigned size = (unsigned)(tiny >> 56) - KEY_MARK;
  uint64_t mark = (uint64_t)(KEY_MARK + MIN(size, TINY_KEY_SIZE)) << 56;
  return (struct short_key){tiny ^ (mark & -(uint64_t)(size < TINY_KEY_SIZE)), mark};
}

/* Four pieces, which may overlap, cover most long keys with no branch on their size. */
typedef uint64_t key_piece __attribute__((vector_size(16), aligned(1), may_alias));

static inline bool long_key_has_four_pieces(struct long_key key) {
  return key.size - sizeof(key_piece) <= 3 * sizeof(key_piece);
}

static inline size_t long_key_piece_at(struct long_key key, size_t piece) {
  size_t last = key.size - sizeof(key_piece), second = MIN(sizeof(key_piece), last);
  return piece == 0 ? 0 : piece == 1 ? second : piece == 2 ? last - second : last;
}

/* Returns the end of the copy. */
static inline uint8_t *long_key_copy(uint8_t *to, struct long_key key) {
  if (UNLIKELY(!long_key_has_four_pieces(key)))
    return copy_bytes(to, key.bytes, key.size);
  key_piece pieces[4];
  for (size_t i = 0; i < 4; i++)
    pieces[i] = *(const key_piece *)(key.bytes + long_key_piece_at(key, i));
  for (size_t i = 0; i < 4; i++)
    *(key_piece *)(to + long_key_piece_at(key, i)) = pieces[i];
  return to + key.size;
}

static inline uint64_t fold_multiply(uint64_t a, uint64_t b) {
#if defined(__x86_64__) /* GCC 12 takes a product of 128 bits through the stack. */
  __asm__("mulq %1" : "+a"(a), "+d"(b) : : "cc");
  return a ^ b;
#else
  uint128 product = (uint128)a * b;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
#endif
}

struct hash_seed {
  uint64_t low, high;
};

static inline uint64_t short_key_hash(struct short_key key, struct hash_seed seed) {
  return fold_multiply(fold_multiply(key.low ^ seed.low, key.high ^ seed.high), 0x9E3779B97F4A7C15);
}

uint64_t long_key_hash(struct long_key key, struct hash_seed seed);

/* A key's fingerprint picks its partition and weighs it in the digest, so it is part of the
 * protocol. Programs store those partitions, so it never changes. The seed is the fraction of pi.
 */
#define FINGERPRINT_SEED ((struct hash_seed){0x243F6A8885A308D3, 0x13198A2E03707344})

static inline uint32_t fingerprint_partition(uint64_t fingerprint, uint32_t partitions) {
  return (fingerprint >> 32) * partitions >> 32;
}

/* The weight is odd, so that no change of a single value leaves the digest as it was. For min
 * and max, `value` is a value less INT32_MAX or INT32_MIN, so that a seed's term is 0. */
static inline uint64_t digest_term(uint64_t fingerprint, int64_t value) {
  return (fingerprint | 1) * (uint64_t)value;
}

uint64_t key_fingerprint(const uint8_t *bytes, size_t size);
void long_key_fingerprints(const struct long_key *keys, size_t count, uint64_t *fingerprints);

#endif
