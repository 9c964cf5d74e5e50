#include "core/group/pool/chunk_digest.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define MIDDLE (UINT64_C(1) << 52)

static uint64_t weights[howmany(LARGEST_CHUNK, 8)];

uint64_t digest_hash(uint64_t number) {
  uint64_t mixed = (number + 1) * 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  return (mixed ^ mixed >> 27) * 0x94D049BB133111EB >> 12;
}

/* Each is a difference of neighbouring hashes, so any number of them sum in one step. */
__attribute__((constructor)) static void fill_weights(void) {
  for (size_t i = 0; i < COUNT_OF(weights); i++)
    weights[i] = MIDDLE + digest_hash(i + 1) - digest_hash(i);
}

const uint64_t *digest_weights(void) {
  return weights;
}

uint64_t digest_sum_of_weights(size_t count) {
  return count * MIDDLE + digest_hash(count) - digest_hash(0);
}

#ifdef __x86_64__
/* Multiplies halves, of which 32 products fit a lane. Returns how many groups of 8 bytes it did. */
__attribute__((target("avx2"))) static size_t
weigh_by_avx2(unsigned __int128 *sum, const uint8_t *data, size_t groups, uint64_t signs) {
  enum { LOW_BITS = 26, BLOCK = 4 * 32 };
  static const unsigned shifts[] = {0, LOW_BITS, 32, 32 + LOW_BITS};
  __m256i flips = _mm256_set1_epi64x((int64_t)signs),
          mask = _mm256_set1_epi64x((1 << LOW_BITS) - 1);
  size_t i = 0;
  while (i + 4 <= groups) {
    __m256i parts[4] = {{0}};
    for (size_t end = MIN(i + BLOCK, groups); i + 4 <= end; i += 4) {
      __m256i low = _mm256_loadu_si256((const void *)(data + 8 * i)) ^ flips;
      __m256i weight = _mm256_loadu_si256((const void *)(weights + i));
      __m256i high = _mm256_srli_epi64(low, 32), heavy = _mm256_srli_epi64(weight, LOW_BITS);
      parts[0] = _mm256_add_epi64(parts[0], _mm256_mul_epu32(low, weight & mask));
      parts[1] = _mm256_add_epi64(parts[1], _mm256_mul_epu32(low, heavy));
      parts[2] = _mm256_add_epi64(parts[2], _mm256_mul_epu32(high, weight & mask));
      parts[3] = _mm256_add_epi64(parts[3], _mm256_mul_epu32(high, heavy));
    }
    for (size_t part = 0; part < 4; part++) {
      unsigned __int128 lanes = 0;
      for (size_t lane = 0; lane < 4; lane++)
        lanes += (uint64_t)parts[part][lane];
      *sum += lanes << shifts[part];
    }
  }
  return i;
}
#endif

/* Eight bytes count as one number, so one multiplication serves them all. A flipped sign bit makes
 * an integer unsigned, and adds to it what the end takes off again. */
uint64_t digest_of_integers(const uint8_t *data, size_t size, uint64_t signs) {
  unsigned __int128 by_vectors = 0, sum = 0;
  size_t i = 0;
#ifdef __x86_64__
  i = __builtin_cpu_supports("avx2") ? weigh_by_avx2(&by_vectors, data, size / 8, signs) : 0;
#endif
  for (; i < size / 8; i++)
    sum += (unsigned __int128)weights[i] * (load64(data + 8 * i) ^ signs);
  if (size % 8)
    sum += (unsigned __int128)weights[i++] * (load_tail(data, size) ^ signs);
  sum += (unsigned __int128)digest_sum_of_weights(i) * (DIGEST_PRIME - signs % DIGEST_PRIME);
  return (uint64_t)((sum + by_vectors) % DIGEST_PRIME);
}
