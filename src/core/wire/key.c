#include "core/wire/key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t long_key_hash(struct long_key key, struct hash_seed seed) {
  return XXH3_64bits_withSeed(key.bytes, key.size, seed.low);
}

uint64_t key_fingerprint(const uint8_t *bytes, size_t size) {
  struct short_key key;
  if (short_key_from(&key, bytes, size))
    return short_key_hash(key, FINGERPRINT_SEED);
  return long_key_hash((struct long_key){bytes, size}, FINGERPRINT_SEED);
}
