/* Each level turns 64 bytes into a bit mask, and a mask into positions. The loops around those two
 * steps are shared: they are inlined into each level's functions. */
#include "cli/records/scan_x86.h"

#include "cli/records/digits.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define AVX512                                                                                     \
  __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi,bmi2,popcnt")))
#define INLINE static inline __attribute__((always_inline))

/* Bit i is set if block[i] lies in [low, high]. */
typedef uint64_t match_fn(const uint8_t *block, uint8_t low, uint8_t high);
/* Appends base + i for each bit i, and returns the new end. */
typedef uint32_t *expand_fn(uint32_t *out, uint32_t base, uint64_t mask);

AVX2 INLINE uint64_t match_avx2(const uint8_t *block, uint8_t low, uint8_t high) {
  uint64_t mask = 0;
  for (int half = 0; half < 64; half += 32) {
    __m256i bytes = _mm256_loadu_si256((const __m256i *)(block + half));
    __m256i clamped = _mm256_set1_epi8((char)low);
    if (low != high)
      clamped = _mm256_min_epu8(_mm256_max_epu8(bytes, clamped), _mm256_set1_epi8((char)high));
    mask |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, clamped)) << half;
  }
  return mask;
}

AVX2 INLINE uint32_t *expand_avx2(uint32_t *out, uint32_t base, uint64_t mask) {
  uint32_t *end = out + _mm_popcnt_u64(mask);
  /* Twelve cover nearly every block of prose, so the loop's branch is predictable. volatile
   * keeps compilers from gathering the stores into a vector, which is slower. */
  do {
#pragma GCC unroll 12
    for (int i = 0; i < 12; i++, mask = _blsr_u64(mask))
      *(volatile uint32_t *)out++ = base + (uint32_t)_tzcnt_u64(mask);
  } while (mask);
  return end;
}

AVX512 INLINE uint64_t match_avx512(const uint8_t *block, uint8_t low, uint8_t high) {
  __m512i bytes = _mm512_loadu_si512(block), lowest = _mm512_set1_epi8((char)low);
  if (low == high)
    return _mm512_cmpeq_epi8_mask(bytes, lowest);
  return _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, lowest),
                                _mm512_set1_epi8((char)(high - low)));
}

AVX512 INLINE uint32_t *expand_avx512(uint32_t *out, uint32_t base, uint64_t mask, size_t at_once) {
  const __m512i places = _mm512_setr_epi64(
      0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110, 0x1F1E1D1C1B1A1918,
      0x2726252423222120, 0x2F2E2D2C2B2A2928, 0x3736353433323130, 0x3F3E3D3C3B3A3938);
  __m512i chosen = _mm512_mask_compress_epi8(places, mask, places);
  uint32_t *end = out + _mm_popcnt_u64(mask);
  do {
    for (size_t i = 0; i < at_once; i += 16, out += 16) {
      _mm512_storeu_si512(out,
                          _mm512_add_epi32(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(chosen)),
                                           _mm512_set1_epi32((int)base)));
      chosen = _mm512_alignr_epi32(chosen, chosen, 4);
    }
  } while (__builtin_expect(out < end, 0));
  return end;
}

AVX512 INLINE uint32_t *expand_16_avx512(uint32_t *out, uint32_t base, uint64_t mask) {
  return expand_avx512(out, base, mask, 16);
}

/* Short lines have about 16 separators in a block, where that branch would be a coin toss. */
AVX512 INLINE uint32_t *expand_32_avx512(uint32_t *out, uint32_t base, uint64_t mask) {
  return expand_avx512(out, base, mask, 32);
}

INLINE uint64_t first_bits(size_t count) {
  return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

INLINE size_t count_byte(match_fn *match, const uint8_t *data, size_t size, uint8_t byte) {
  size_t count = 0, at = 0;
  for (; at + 64 <= size; at += 64)
    count += (size_t)__builtin_popcountll(match(data + at, byte, byte));
  return count + (size_t)__builtin_popcountll(match(data + at, byte, byte) & first_bits(size - at));
}

INLINE size_t split_words(match_fn *match, expand_fn *expand, const uint8_t *data, uint32_t from,
                          uint32_t to, uint32_t *offsets, uint32_t *lengths) {
  uint32_t *starts = offsets, *ends = lengths;
  uint64_t last_was_word = 0;
  for (uint32_t at = from; at < to; at += 64) {
    uint64_t spaces = match(data + at, ' ', ' ') | match(data + at, '\t', '\r');
    uint64_t word = ~spaces & first_bits(to - at);
    uint64_t after_word = word << 1 | last_was_word;
    last_was_word = word >> 63;
    starts = expand(starts, at, word & ~after_word);
    ends = expand(ends, at, after_word & ~word);
  }
  *ends = to;
  size_t count = (size_t)(starts - offsets);
  for (size_t i = 0; i < count; i++)
    lengths[i] -= offsets[i];
  return count;
}

INLINE size_t find_separators(match_fn *match, expand_fn *expand, const uint8_t *data,
                              uint32_t from, uint32_t to, uint8_t one, uint8_t other,
                              uint32_t *positions) {
  uint32_t *end = positions;
  for (uint32_t at = from; at < to; at += 64) {
    uint64_t found =
        match(data + at, one, one) | match(data + at, other, other) | match(data + at, '\n', '\n');
    end = expand(end, at, found & first_bits(to - at));
  }
  return (size_t)(end - positions);
}

/* Takes values whose tab, text and line end fit 8 bytes. It has no branches, so that the compiler
 * can give each line a lane. */
INLINE bool read_short_pairs(const uint8_t *data, uint32_t from,
                             const uint32_t *restrict separators, uint32_t *restrict offsets,
                             uint32_t *restrict lengths, int64_t *restrict values) {
  uint64_t tails[PAIR_GROUP], faults = 0;
  for (size_t i = 0; i < PAIR_GROUP; i++)
    memcpy(&tails[i], data + separators[2 * i], sizeof *tails);
  offsets[0] = from;
  for (size_t i = 0; i < PAIR_GROUP; i++)
    offsets[i + 1] = separators[2 * i + 1] + 1;
  for (size_t i = 0; i < PAIR_GROUP; i++) {
    uint64_t tail = tails[i], bits = 8 * (uint64_t)(separators[2 * i + 1] - separators[2 * i]);
    faults |= bits >> 6 | ((tail & 0xFF) ^ '\t') | ((tail >> (bits & 63) & 0xFF) ^ '\n');
    uint64_t negative = (tail >> 8 & 0xFF) == '-';
    uint64_t has_cr = (tail >> ((bits - 8) & 63) & 0xFF) == '\r';
    uint64_t digit_bits = bits - 8 * (1 + negative + has_cr);
    uint64_t digits = align_digits(tail >> 8 * (1 + negative), digit_bits);
    faults |= (digit_bits - 1) >> 6 | find_non_digits(digits);
    values[i] = (int64_t)((merge_digits(digits) ^ -negative) + negative);
    lengths[i] = separators[2 * i] - offsets[i];
  }
  return faults == 0;
}

AVX2 static size_t count_byte_avx2(const uint8_t *data, size_t size, uint8_t byte) {
  return count_byte(match_avx2, data, size, byte);
}

AVX2 static size_t split_words_avx2(const uint8_t *data, uint32_t from, uint32_t to,
                                    uint32_t *offsets, uint32_t *lengths) {
  return split_words(match_avx2, expand_avx2, data, from, to, offsets, lengths);
}

AVX2 static size_t find_separators_avx2(const uint8_t *data, uint32_t from, uint32_t to,
                                        uint8_t one, uint8_t other, uint32_t *positions) {
  return find_separators(match_avx2, expand_avx2, data, from, to, one, other, positions);
}

AVX2 static bool read_short_pairs_avx2(const uint8_t *data, uint32_t from,
                                       const uint32_t *separators, uint32_t *offsets,
                                       uint32_t *lengths, int64_t *values) {
  return read_short_pairs(data, from, separators, offsets, lengths, values);
}

AVX512 static size_t count_byte_avx512(const uint8_t *data, size_t size, uint8_t byte) {
  return count_byte(match_avx512, data, size, byte);
}

AVX512 static size_t split_words_avx512(const uint8_t *data, uint32_t from, uint32_t to,
                                        uint32_t *offsets, uint32_t *lengths) {
  return split_words(match_avx512, expand_16_avx512, data, from, to, offsets, lengths);
}

AVX512 static size_t find_separators_avx512(const uint8_t *data, uint32_t from, uint32_t to,
                                            uint8_t one, uint8_t other, uint32_t *positions) {
  return find_separators(match_avx512, expand_32_avx512, data, from, to, one, other, positions);
}

/* As read_short_pairs(), for eight lines, in half the instructions that the compiler takes. Returns
 * a bit for each byte that is out of place. */
AVX512 INLINE uint64_t read_eight_values(const uint8_t *data, const uint32_t *separators,
                                         __m512i sizes, int64_t *values) {
#define TAIL(i) (int64_t) load_text(data + separators[2 * (i)])
#define IS(bytes, value) _mm512_cmpeq_epi64_mask(bytes, _mm512_set1_epi64(value))
  __m512i tails =
      _mm512_setr_epi64(TAIL(0), TAIL(1), TAIL(2), TAIL(3), TAIL(4), TAIL(5), TAIL(6), TAIL(7));
  const __m512i byte = _mm512_set1_epi64(8);
  /* This shift takes the line feed to the top, and one that is too far off to nowhere. */
  __m512i shifts = _mm512_sub_epi64(_mm512_set1_epi64(56), _mm512_slli_epi64(sizes, 3));
  __m512i ends = _mm512_srli_epi64(_mm512_sllv_epi64(tails, shifts), 48);
  __mmask8 has_cr = IS(ends, '\n' << 8 | '\r');
  __mmask8 is_negative = IS(_mm512_and_si512(tails, _mm512_set1_epi64(0xFFFF)), '-' << 8 | '\t');
  __m512i heads = _mm512_mask_add_epi64(byte, is_negative, byte, byte);
  shifts = _mm512_add_epi64(_mm512_add_epi64(shifts, heads),
                            _mm512_mask_add_epi64(byte, has_cr, byte, byte));
  __m512i digits = _mm512_sllv_epi64(
      _mm512_srlv_epi64(_mm512_xor_si512(tails, _mm512_set1_epi8('0')), heads), shifts);
  __mmask8 are_sound = IS(_mm512_srli_epi64(ends, 8), '\n') &
                       IS(_mm512_and_si512(tails, _mm512_set1_epi64(0xFF)), '\t') &
                       _mm512_cmplt_epu64_mask(shifts, _mm512_set1_epi64(64));
  __m512i fours = _mm512_madd_epi16(_mm512_maddubs_epi16(digits, _mm512_set1_epi16(1 << 8 | 10)),
                                    _mm512_set1_epi32(1 << 16 | 100));
  __m512i sums = _mm512_add_epi64(_mm512_mul_epu32(fours, _mm512_set1_epi64(10000)),
                                  _mm512_srli_epi64(fours, 32));
  _mm512_storeu_si512(values,
                      _mm512_mask_sub_epi64(sums, is_negative, _mm512_setzero_si512(), sums));
  return _mm512_cmpgt_epu8_mask(digits, _mm512_set1_epi8(9)) | (uint8_t)~are_sound;
}

AVX512 static bool read_short_pairs_avx512(const uint8_t *data, uint32_t from,
                                           const uint32_t *separators, uint32_t *offsets,
                                           uint32_t *lengths, int64_t *values) {
  uint64_t faults = 0;
  __m512i before = _mm512_set1_epi64(from - 1);
  for (size_t i = 0; i < PAIR_GROUP; i += 8) {
    __m512i pairs = _mm512_loadu_si512(separators + 2 * i), ends = _mm512_srli_epi64(pairs, 32);
    __m512i starts = _mm512_add_epi64(_mm512_alignr_epi64(ends, before, 7), _mm512_set1_epi64(1));
    _mm256_storeu_si256((__m256i *)(offsets + i), _mm512_cvtepi64_epi32(starts));
    _mm256_storeu_si256((__m256i *)(lengths + i),
                        _mm512_cvtepi64_epi32(_mm512_sub_epi64(pairs, starts)));
    faults |= read_eight_values(data, separators + 2 * i,
                                _mm512_maskz_sub_epi32(0x5555, ends, pairs), values + i);
    before = ends;
  }
  return !faults;
}

const struct scanner scanner_avx2 = {"avx2", count_byte_avx2, split_words_avx2,
                                     find_separators_avx2, read_short_pairs_avx2};
const struct scanner scanner_avx512 = {"avx512", count_byte_avx512, split_words_avx512,
                                       find_separators_avx512, read_short_pairs_avx512};
#endif
