#include "core/wire/key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t long_key_hash(struct long_key key, struct hash_seed seed) {
  return XXH3_64bits_withSeed(key.bytes, key.size, seed.low);
}

/* XXH3 branches at each 32 bytes of a key's size, which cannot be predicted unless the keys are
 * sorted by that first. */
__attribute__((flatten)) void long_key_fingerprints(const struct long_key *keys, size_t count,
                                                    uint64_t *fingerprints) {
  enum { RUN = 256 };
  for (size_t first = 0; first < count; first += RUN, keys += RUN, fingerprints += RUN) {
    uint8_t small[RUN], large[RUN];
    size_t smalls = 0, larges = 0;
    for (size_t i = 0; i < MIN(count - first, RUN); i++) {
      bool is_small = keys[i].size - 17 < 16;
      small[smalls] = large[larges] = (uint8_t)i;
      smalls += is_small;
      larges += !is_small;
    }
    for (const uint8_t *i = small; i < small + smalls; i++) {
      if (keys[*i].size <= 16 || keys[*i].size > 32)
        __builtin_unreachable();
      fingerprints[*i] = long_key_hash(keys[*i], FINGERPRINT_SEED);
    }
    for (const uint8_t *i = large; i < large + larges; i++)
      fingerprints[*i] = long_key_hash(keys[*i], FINGERPRINT_SEED);
  }
}

uint64_t key_fingerprint(const uint8_t *bytes, size_t size) {
  struct short_key key;
  if (short_key_from(&key, bytes, size))
    return short_key_hash(key, FINGERPRINT_SEED);
  return long_key_hash((struct long_key){bytes, size}, FINGERPRINT_SEED);
}
