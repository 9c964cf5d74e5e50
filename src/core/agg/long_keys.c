#include "core/agg/long_keys.h"

enum { SECRET_WORDS = 8 };

/* Each word of a key meets one of its own, or two could change places. */
static void make_secret(uint64_t secret[SECRET_WORDS], struct hash_seed seed) {
  for (uint64_t i = 0; i < SECRET_WORDS; i++)
    secret[i] = short_key_hash((struct short_key){i, 0}, seed);
}

static inline uint64_t finish_hash(uint64_t sum, struct long_key key) {
  return fold_multiply(sum + key.size, 0x9E3779B97F4A7C15);
}

/* Each piece is mixed as in XXH3. */
void long_keys_hash_portable(const struct long_key *keys, size_t count, struct hash_seed seed,
                             uint64_t *hashes) {
  uint64_t secret[SECRET_WORDS];
  make_secret(secret, seed);
  for (size_t i = 0; i < count; i++) {
    if (UNLIKELY(!long_key_has_four_pieces(keys[i]))) {
      hashes[i] = long_key_hash(keys[i], seed);
      continue;
    }
    uint64_t sum = 0;
    for (size_t k = 0; k < 4; k++) {
      const uint8_t *piece = keys[i].bytes + long_key_piece_at(keys[i], k);
      sum += fold_multiply(load64(piece) ^ secret[2 * k], load64(piece + 8) ^ secret[2 * k + 1]);
    }
    hashes[i] = finish_hash(sum, keys[i]);
  }
}

/* AVX-512 is slower here, since a masked load also waits for the cache line past the key. */
static inline bool is_equal(struct long_key key, const uint8_t *other) {
  if (UNLIKELY(!long_key_has_four_pieces(key)))
    return memcmp(key.bytes, other, key.size) == 0;
  key_piece difference = {0};
  for (size_t i = 0; i < 4; i++)
    difference |= *(const key_piece *)(key.bytes + long_key_piece_at(key, i)) ^
                  *(const key_piece *)(other + long_key_piece_at(key, i));
  return !(difference[0] | difference[1]);
}

size_t long_keys_count_equal(const struct long_key *keys, const uint8_t *const *others,
                             size_t count) {
  size_t i = 0;
  while (i < count && is_equal(keys[i], others[i]))
    i++;
  return i;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,bmi2")))

/* This is NH, from RFC 4418. */
AVX512 void long_keys_hash_avx512(const struct long_key *keys, size_t count, struct hash_seed seed,
                                  uint64_t *hashes) {
  uint64_t secret[SECRET_WORDS];
  make_secret(secret, seed);
  for (size_t i = 0; i < count; i++) {
    if (UNLIKELY(keys[i].size > sizeof(__m512i))) {
      hashes[i] = long_key_hash(keys[i], seed);
      continue;
    }
    __m512i words = _mm512_add_epi32(
        _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, keys[i].size), keys[i].bytes),
        _mm512_loadu_si512(secret));
    __m512i products = _mm512_mul_epu32(words, _mm512_srli_epi64(words, 32));
    hashes[i] = finish_hash((uint64_t)_mm512_reduce_add_epi64(products), keys[i]);
  }
}
#endif
