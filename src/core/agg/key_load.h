/* Turns a column of keys into short keys with the combiner's hashes, in vector registers where the
 * CPU has them. Every kernel gives the same output. */
#ifndef ASK_AGG_KEY_LOAD_H
#define ASK_AGG_KEY_LOAD_H

#include "core/agg/long_keys.h"

struct key_column {
  const uint8_t *bytes;
  size_t bytes_size; /* Every key lies within it. */
  const uint32_t *starts;
  const uint32_t *sizes;
  size_t count;
};

/* A key of SHORT_KEY_SIZE bytes or more is cut to its first SHORT_KEY_SIZE - 1, and gets its bit
 * set in `cut`, which starts as zeros. */
typedef void key_load_fn(const struct key_column *column, struct short_key *keys, uint32_t *hashes,
                         uint8_t *cut);

struct key_loader {
  const char *name;
  key_load_fn *load;
  /* True only if every key is within the bytes and the size limit. It may miss a column over 2 GiB.
   */
  bool (*is_plainly_valid)(const struct key_column *column);
  long_keys_hash_fn *hash_longs;
};

/* NULL names the best that this CPU runs. Returns NULL for one that it cannot run. */
const struct key_loader *key_loader_find(const char *name);

/* Only 32 by 32 bit products, which AVX2 has. A collision costs speed alone, so it is unseeded. */
#define COMBINER_HASH_0 0x9E3779B1U
#define COMBINER_HASH_1 0x85EBCA6BU
#define COMBINER_HASH_2 0xC2B2AE35U
#define COMBINER_HASH_3 0x27D4EB2FU

static inline uint32_t combiner_hash(struct short_key key) {
  uint64_t sum = (key.low & UINT32_MAX) * COMBINER_HASH_0 + (key.low >> 32) * COMBINER_HASH_1 +
                 (key.high & UINT32_MAX) * COMBINER_HASH_2 + (key.high >> 32) * COMBINER_HASH_3;
  return (uint32_t)(sum ^ sum >> 32) * COMBINER_HASH_0;
}

#endif
