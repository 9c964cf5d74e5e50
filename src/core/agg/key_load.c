#include "core/agg/key_load.h"

#include <ask/ask.h>

enum { LONGEST_LOADED = SHORT_KEY_SIZE - 1 };

static void load_from(size_t first, const struct key_column *column, struct short_key *keys,
                      uint32_t *hashes, uint8_t *cut) {
  for (size_t i = first; i < column->count; i++) {
    short_key_from(&keys[i], column->bytes + column->starts[i],
                   MIN(column->sizes[i], LONGEST_LOADED));
    hashes[i] = combiner_hash(keys[i]);
    if (UNLIKELY(column->sizes[i] > LONGEST_LOADED))
      cut[i / 8] |= 1U << i % 8;
  }
}

static void load_portable(const struct key_column *column, struct short_key *keys, uint32_t *hashes,
                          uint8_t *cut) {
  load_from(0, column, keys, hashes, cut);
}

/* In a good column, none of these has its top bit set. The compiler makes vector code of it. */
SPECIALISED bool check(const struct key_column *column) {
  uint32_t limit = (uint32_t)MIN(column->bytes_size, UINT32_MAX), size_bits = 0, place_bits = 0;
  for (size_t i = 0; i < column->count; i++) {
    size_bits |= column->sizes[i];
    place_bits |= column->starts[i] | (limit - column->starts[i] - column->sizes[i]);
  }
  return size_bits <= ASK_MAX_KEY_SIZE && place_bits <= INT32_MAX;
}

static bool check_portable(const struct key_column *column) {
  return check(column);
}

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512vbmi,bmi2")))

#define FOR_EACH_SIZE(entry)                                                                       \
  entry(0), entry(1), entry(2), entry(3), entry(4), entry(5), entry(6), entry(7), entry(8),        \
      entry(9), entry(10), entry(11), entry(12), entry(13), entry(14), entry(15)
#define MARK_OF(size) [size] = {0, (uint64_t)(KEY_MARK + (size)) << 56}
#define LOW_BYTES(count) ((UINT64_C(1) << 8 * ((count) % 8)) - 1)
#define MASK_OF(size)                                                                              \
  [size] = {(size) < 8 ? LOW_BYTES(size) : UINT64_MAX, (size) < 8 ? 0 : LOW_BYTES(size)}

static _Alignas(16) const struct short_key marks[] = {FOR_EACH_SIZE(MARK_OF)};
static _Alignas(16) const struct short_key masks[] = {FOR_EACH_SIZE(MASK_OF)};

AVX2 static bool check_avx2(const struct key_column *column) {
  return check(column);
}

AVX512 static bool check_avx512(const struct key_column *column) {
  return check(column);
}

/* GCC 12 forgets this before a call in tail position. All SSE code after it, the combiner's too,
 * would then wait for the upper halves of its registers. */
AVX2 static inline void load_rest(size_t first, const struct key_column *column,
                                  struct short_key *keys, uint32_t *hashes, uint8_t *cut) {
  _mm256_zeroupper();
  load_from(first, column, keys, hashes, cut);
}

AVX2 static inline __m128i load_one_avx2(const struct key_column *column, size_t i) {
  uint32_t size = MIN(column->sizes[i], LONGEST_LOADED);
  __m128i raw = _mm_loadu_si128((const __m128i *)(column->bytes + column->starts[i]));
  return _mm_or_si128(_mm_and_si128(raw, _mm_load_si128((const __m128i *)&masks[size])),
                      _mm_load_si128((const __m128i *)&marks[size]));
}

AVX2 static inline __m256i weigh_avx2(__m256i words, uint32_t low_factor, uint32_t high_factor) {
  return _mm256_add_epi64(
      _mm256_mul_epu32(words, _mm256_set1_epi64x(low_factor)),
      _mm256_mul_epu32(_mm256_srli_epi64(words, 32), _mm256_set1_epi64x(high_factor)));
}

AVX2 static void load_avx2(const struct key_column *source, struct short_key *keys,
                           uint32_t *hashes, uint8_t *cut) {
  const struct key_column column = *source;
  size_t i = 0;
  for (; i + 4 <= column.count; i += 4) {
    const uint32_t *starts = column.starts + i;
    size_t last_start = MAX(MAX(starts[0], starts[1]), MAX(starts[2], starts[3]));
    if (last_start + SHORT_KEY_SIZE > column.bytes_size)
      break;
    __m256i a = _mm256_set_m128i(load_one_avx2(&column, i + 1), load_one_avx2(&column, i));
    __m256i b = _mm256_set_m128i(load_one_avx2(&column, i + 3), load_one_avx2(&column, i + 2));
    _mm256_storeu_si256((__m256i *)&keys[i], a);
    _mm256_storeu_si256((__m256i *)&keys[i + 2], b);
    __m256i sum =
        _mm256_add_epi64(weigh_avx2(_mm256_unpacklo_epi64(a, b), COMBINER_HASH_0, COMBINER_HASH_1),
                         weigh_avx2(_mm256_unpackhi_epi64(a, b), COMBINER_HASH_2, COMBINER_HASH_3));
    __m256i hash = _mm256_mul_epu32(_mm256_xor_si256(sum, _mm256_srli_epi64(sum, 32)),
                                    _mm256_set1_epi64x(COMBINER_HASH_0));
    /* Unpacking left the keys in the order 0, 2, 1, 3. */
    hash = _mm256_permutevar8x32_epi32(hash, _mm256_setr_epi32(0, 4, 2, 6, 0, 0, 0, 0));
    _mm_storeu_si128((__m128i *)&hashes[i], _mm256_castsi256_si128(hash));
    __m128i too_long = _mm_cmpgt_epi32(_mm_loadu_si128((const __m128i *)&column.sizes[i]),
                                       _mm_set1_epi32(LONGEST_LOADED));
    cut[i / 8] |= _mm_movemask_ps(_mm_castsi128_ps(too_long)) << i % 8;
  }
  load_rest(i, source, keys, hashes, cut);
}

/* `sizes` has the four keys' sizes, each in every byte of its key's quarter. */
AVX512 static inline __m512i load_four_avx512(const uint8_t *bytes, const uint32_t *starts,
                                              __m512i sizes) {
#define RAW(i) _mm_loadu_si128((const __m128i *)(bytes + starts[i]))
  __m512i raw = _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_set_m128i(RAW(1), RAW(0))),
                                   _mm256_set_m128i(RAW(3), RAW(2)), 1);
  const __m512i places =
      _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
  __m512i padding =
      _mm512_maskz_add_epi8(0x8000800080008000, sizes, _mm512_set1_epi8((char)KEY_MARK));
  return _mm512_mask_blend_epi8(_mm512_cmplt_epu8_mask(places, sizes), padding, raw);
}

AVX512 static inline __m512i weigh_avx512(__m512i words, uint32_t low_factor,
                                          uint32_t high_factor) {
  return _mm512_add_epi64(
      _mm512_mul_epu32(words, _mm512_set1_epi64(low_factor)),
      _mm512_mul_epu32(_mm512_srli_epi64(words, 32), _mm512_set1_epi64(high_factor)));
}

AVX512 static void load_avx512(const struct key_column *source, struct short_key *keys,
                               uint32_t *hashes, uint8_t *cut) {
  const struct key_column column = *source;
  const __m512i low_words = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
  const __m512i high_words = _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15);
  /* For each byte of four keys, where its key's size is among eight. */
  const __m512i first_four =
      _mm512_setr_epi64(0, 0, 0x0404040404040404, 0x0404040404040404, 0x0808080808080808,
                        0x0808080808080808, 0x0C0C0C0C0C0C0C0C, 0x0C0C0C0C0C0C0C0C);
  const __m512i last_four = _mm512_add_epi8(first_four, _mm512_set1_epi8(16));
  const __m256i longest = _mm256_set1_epi32(LONGEST_LOADED);
  /* From here on, a load of SHORT_KEY_SIZE bytes would pass the end. */
  uint32_t near_end =
      (uint32_t)MIN(MAX(column.bytes_size, LONGEST_LOADED) - LONGEST_LOADED, UINT32_MAX);
  size_t i = 0;
  for (; i + 8 <= column.count; i += 8) {
    const uint32_t *starts = column.starts + i;
    if (_mm256_cmpge_epu32_mask(_mm256_loadu_si256((const __m256i *)starts),
                                _mm256_set1_epi32((int)near_end)))
      break;
    __m256i whole = _mm256_loadu_si256((const __m256i *)&column.sizes[i]);
    __m512i sizes = _mm512_zextsi256_si512(_mm256_min_epu32(whole, longest));
    __m512i a = load_four_avx512(column.bytes, starts, _mm512_permutexvar_epi8(first_four, sizes));
    __m512i b =
        load_four_avx512(column.bytes, starts + 4, _mm512_permutexvar_epi8(last_four, sizes));
    _mm512_storeu_si512(&keys[i], a);
    _mm512_storeu_si512(&keys[i + 4], b);
    __m512i sum = _mm512_add_epi64(
        weigh_avx512(_mm512_permutex2var_epi64(a, low_words, b), COMBINER_HASH_0, COMBINER_HASH_1),
        weigh_avx512(_mm512_permutex2var_epi64(a, high_words, b), COMBINER_HASH_2,
                     COMBINER_HASH_3));
    __m512i hash = _mm512_mul_epu32(_mm512_xor_si512(sum, _mm512_srli_epi64(sum, 32)),
                                    _mm512_set1_epi64(COMBINER_HASH_0));
    _mm256_storeu_si256((__m256i *)&hashes[i], _mm512_cvtepi64_epi32(hash));
    cut[i / 8] = _mm256_cmpgt_epu32_mask(whole, longest);
  }
  load_rest(i, source, keys, hashes, cut);
}
#endif

static bool wanted(const struct key_loader *loader, const char *name) {
  return !name || strcmp(name, loader->name) == 0;
}

const struct key_loader *key_loader_find(const char *name) {
#if defined(__x86_64__)
  static const struct key_loader avx512 = {"avx512", load_avx512, check_avx512,
                                           long_keys_hash_avx512},
                                 avx2 = {"avx2", load_avx2, check_avx2, long_keys_hash_portable};
  /* The command's scanner goes by this level's name, and needs VBMI2. */
  if (wanted(&avx512, name) && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
      __builtin_cpu_supports("bmi2"))
    return &avx512;
  if (wanted(&avx2, name) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    return &avx2;
#endif
  static const struct key_loader portable = {"portable", load_portable, check_portable,
                                             long_keys_hash_portable};
  return wanted(&portable, name) ? &portable : NULL;
}
