/* A weighted sum of integers, modulo a prime. It is linear, so the digest of a true sum of chunks
 * is the sum of their digests, whoever adds them. */
#ifndef ASK_GROUP_POOL_CHUNK_DIGEST_H
#define ASK_GROUP_POOL_CHUNK_DIGEST_H

#include "core/wire/chunk.h"

/* The digests of ASK_MAX_RANKS add up within 64 bits, and those of 32 ranks within two words. The
 * prime is far from any power of two, so no few flipped bits make a multiple of it. */
#define DIGEST_PRIME UINT64_C(0x33C6EF372FEE29)
enum { DIGEST_BITS = 54, DIGEST_SIZE = 8 };

/* One for each 8 bytes of a chunk: random, above 0 and below 2^53. */
const uint64_t *digest_weights(void);

/* Random, and below 2^52. */
uint64_t digest_hash(uint64_t number);
uint64_t digest_sum_of_weights(size_t count);
/* Of integers of any one size. `signs` has the sign bits among 8 bytes of them, if they have any.
 */
uint64_t digest_of_integers(const uint8_t *data, size_t size, uint64_t signs);

/* The top bit of each integer in 8 bytes. */
static inline uint64_t top_bits_of(size_t size) {
  return UINT64_MAX / (UINT64_MAX >> (64 - 8 * size)) << (8 * size - 1);
}

/* The last `size % 8` bytes. */
static inline uint64_t load_tail(const uint8_t *data, size_t size) {
  uint64_t tail = 0;
  if (size % 8)
    memcpy(&tail, data + size / 8 * 8, size % 8);
  return tail;
}

#endif
