/* half.h's conversions of f16 by F16C. Each returns how many elements it did. */
#ifndef ASK_GROUP_POOL_HALF_X86_H
#define ASK_GROUP_POOL_HALF_X86_H

#include "core/base/base.h"

#ifdef __x86_64__
#include <immintrin.h>

#define F16C __attribute__((target("avx,f16c")))

/* Every CPU with AVX2 has it, and older compilers cannot ask for it by name. */
static inline bool cpu_has_f16c(void) {
  return __builtin_cpu_supports("avx2");
}

F16C static inline size_t widen_by_f16c(uint8_t *out, const uint8_t *in, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps((void *)(out + 4 * i),
                     _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + 2 * i))));
  return i;
}

/* The instruction would keep a NaN's payload, and the bits must not depend on the CPU. */
F16C static inline size_t narrow_by_f16c(uint8_t *out, const uint8_t *in, size_t count) {
  const __m256 payload = _mm256_castsi256_ps(_mm256_set1_epi32(0x3FFFFF));
  const __m256 quiet = _mm256_castsi256_ps(_mm256_set1_epi32(0x400000));
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    __m256 values = _mm256_loadu_ps((const void *)(in + 4 * i));
    __m256 is_nan = _mm256_cmp_ps(values, values, _CMP_UNORD_Q);
    values = _mm256_andnot_ps(_mm256_and_ps(is_nan, payload), values);
    values = _mm256_or_ps(_mm256_and_ps(is_nan, quiet), values);
    _mm_storeu_si128((void *)(out + 2 * i), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}
#endif

#endif
