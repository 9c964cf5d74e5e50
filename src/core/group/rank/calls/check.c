#include "core/group/rank/calls/check.h"

static struct integer_type limb_type(const struct check *check) {
  return (struct integer_type){check->lane.size, false};
}

static unsigned limb_bits(const struct check *check) {
  return MIN(8 * (unsigned)check->lane.size - carry_bits(check->givers), DIGEST_BITS);
}

static size_t limbs_size(const struct check *check) {
  return howmany(DIGEST_BITS, limb_bits(check)) * check->lane.size;
}

static size_t columns_size(const struct check *check) {
  return MAX(check->lane.size, sizeof(uint32_t));
}

size_t check_size(const struct check *check) {
  if (check->kind == CHECK_WRAPPED_SUM)
    return limbs_size(check) + check->lane.size + columns_size(check);
  return check->kind == CHECK_SUM ? limbs_size(check) : check->kind ? DIGEST_SIZE : 0;
}

/* Without a salt, a sum would pass that lacks a rank, has one twice, is blank, or is another
 * chunk's. This is the sum of the salts of the first `givers`. */
static uint64_t salts_of(const struct check *check, uint64_t number, uint32_t givers) {
  return givers * digest_hash(check->seed + number) + digest_sum_of_weights(givers);
}

static uint64_t own_salt(const struct check *check, uint64_t number) {
  return salts_of(check, number, check->giver + 1) - salts_of(check, number, check->giver);
}

static void write_digest(const struct check *check, uint64_t number, uint64_t digest,
                         uint8_t *out) {
  digest = (digest + own_salt(check, number)) % DIGEST_PRIME;
  if (check->kind == CHECK_DIGEST) {
    store64(out, digest);
    return;
  }
  unsigned bits = limb_bits(check);
  for (unsigned at = 0; at < DIGEST_BITS; at += bits, out += check->lane.size)
    integer_store(limb_type(check), out, digest >> at & ((UINT64_C(1) << bits) - 1));
}

static uint64_t read_digests(const struct check *check, const uint8_t *in) {
  if (check->kind == CHECK_DIGEST)
    return load64(in);
  uint64_t sum = 0;
  for (unsigned at = 0, bits = limb_bits(check); at < DIGEST_BITS; at += bits) {
    sum += (uint64_t)integer_load(limb_type(check), in) << at;
    in += check->lane.size;
  }
  return sum;
}

static bool digest_matches(const struct check *check, uint64_t number, uint64_t digest,
                           const uint8_t *in) {
  return read_digests(check, in) % DIGEST_PRIME ==
         (digest + salts_of(check, number, check->givers)) % DIGEST_PRIME;
}

static uint64_t digest_of_chunk(const struct check *check, const uint8_t *data, size_t size) {
  return digest_of_integers(data, size, check->lane.is_signed ? top_bits_of(check->lane.size) : 0);
}

/* A sum can wrap only if some rank has a value that reaches into the bits for the carries. */
static bool has_large_value(const struct check *check, const uint8_t *data, size_t size) {
  uint64_t shifted = check->lane.is_signed ? UINT64_MAX : 0, tail = load_tail(data, size);
  uint64_t seen = tail ^ (tail << 1 & shifted), mask = 0;
  for (size_t at = 0; at + 8 <= size; at += 8)
    seen |= load64(data + at) ^ (load64(data + at) << 1 & shifted);
  for (unsigned bit = 0; bit < carry_bits(check->givers); bit++)
    mask |= top_bits_of(check->lane.size) >> bit;
  return seen & mask;
}

/* Weighted sums that wrap as the elements do. The weights are odd, so any one wrong element shows.
 */
#define SUM_COLUMNS(bits, columns)                                                                 \
  static void sum_columns_##bits(uint8_t *out, const uint8_t *data, size_t size, uint64_t salt) {  \
    typedef uint##bits##_t __attribute__((aligned(1), may_alias)) lane;                            \
    const lane *values = (const lane *)data, *weights = (const lane *)digest_weights();            \
    uint##bits##_t sums[columns] = {0};                                                            \
    size_t count = size / sizeof(lane), i = 0;                                                     \
    for (; i + (columns) <= count; i += (columns))                                                 \
      for (size_t j = 0; j < (columns); j++)                                                       \
        sums[j] += (uint##bits##_t)((weights[i + j] | 1U) * values[i + j]);                        \
    for (size_t j = 0; j < (columns); j++)                                                         \
      ((lane *)out)[j] =                                                                           \
          (lane)(sums[j] + salt + (i + j < count ? (weights[i + j] | 1U) * values[i + j] : 0));    \
  }

SUM_COLUMNS(8, 4)
SUM_COLUMNS(16, 2)
SUM_COLUMNS(32, 1)
SUM_COLUMNS(64, 1)

static void sum_columns(const struct check *check, uint8_t *out, const uint8_t *data, size_t size,
                        uint64_t salt) {
  static void (*const by_size[])(uint8_t *, const uint8_t *, size_t, uint64_t) = {
      [1] = sum_columns_8, [2] = sum_columns_16, [4] = sum_columns_32, [8] = sum_columns_64};
  by_size[check->lane.size](out, data, size, salt);
}

void check_append(const struct check *check, uint64_t number, uint8_t *data, size_t size) {
  if (!check->kind)
    return;
  write_digest(check, number, digest_of_chunk(check, data, size), data + size);
  if (check->kind != CHECK_WRAPPED_SUM)
    return;
  uint8_t *large = data + size + limbs_size(check);
  integer_store(limb_type(check), large, has_large_value(check, data, size));
  sum_columns(check, large + check->lane.size, data, size, 2 * own_salt(check, number) + 1);
}

bool check_holds(const struct check *check, uint64_t number, const uint8_t *data, size_t size) {
  if (!check->kind ||
      digest_matches(check, number, digest_of_chunk(check, data, size), data + size))
    return true;
  if (check->kind != CHECK_WRAPPED_SUM)
    return false;
  const uint8_t *large = data + size + limbs_size(check);
  uint8_t sums[sizeof(uint64_t)];
  sum_columns(check, sums, data, size, 2 * salts_of(check, number, check->givers) + check->givers);
  return integer_load(limb_type(check), large) &&
         memcmp(sums, large + check->lane.size, columns_size(check)) == 0;
}

static uint64_t digest_of_pairs(const struct check *check, const uint8_t *values,
                                const uint8_t *offsets, size_t count) {
  __int128 sum = 0;
  for (size_t i = 0; i < count; i++)
    sum += integer_load(check->lane, values + i * check->lane.size) *
           digest_hash(load16(offsets + OFFSET_SIZE * i));
  return (uint64_t)(sum % DIGEST_PRIME + DIGEST_PRIME) % DIGEST_PRIME;
}

void check_append_to_pairs(const struct check *check, uint64_t number, uint8_t *values,
                           const uint8_t *offsets, size_t count) {
  if (check->kind)
    write_digest(check, number, digest_of_pairs(check, values, offsets, count),
                 values + count * check->lane.size);
}

bool check_holds_for_pairs(const struct check *check, uint64_t number, const uint8_t *values,
                           const uint8_t *offsets, size_t count) {
  return !check->kind ||
         digest_matches(check, number, digest_of_pairs(check, values, offsets, count),
                        values + count * check->lane.size);
}
