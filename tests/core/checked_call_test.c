/* The checks of chunks, for more ranks than a test can run. The pool is plain arithmetic. */
#include "core/group/rank/calls/call.h"

#include <criterion/criterion.h>

enum { COUNT = 13 };

static struct call calls[ASK_MAX_RANKS];
static uint8_t arrays[ASK_MAX_RANKS][8 * COUNT], sum[SMALLEST_CHUNK];

static void add_lanes(const uint8_t *chunk, size_t size, size_t lane) {
  for (size_t at = 0, carry = 0; at < size; at++) {
    carry = (at % lane ? carry >> 8 : 0) + sum[at] + chunk[at];
    sum[at] = (uint8_t)carry;
  }
}

/* Rank 0 gives `first` and the others `rest`, at every index. */
static struct chunk add_up(ask_type type, uint32_t ranks, bool wrap, int64_t first, int64_t rest) {
  struct chunk result = {.data = memset(sum, 0, sizeof sum)};
  struct failure failure = {0};
  for (uint32_t rank = 0; rank < ranks; rank++) {
    struct call_setting setting = {rank, ranks, SMALLEST_CHUNK, .sequence = 1};
    ask_call_options options = {
        .type = type, .count = COUNT, .in = arrays[rank], .out = arrays[rank], .wrap = wrap};
    uint8_t chunk[SMALLEST_CHUNK];
    for (size_t i = 0; i < COUNT; i++)
      memcpy(arrays[rank] + i * ask_type_size(type), rank ? &rest : &first, ask_type_size(type));
    call_init(&calls[rank], &options, setting, (struct user_kernels){0}, &failure);
    call_begin(&calls[rank], setting, &failure);
    result = call_chunk(&calls[rank], 0, chunk);
    add_lanes(result.data, result.size, ask_type_size(result.label.operation >> 8));
  }
  cr_assert_eq(failure.status, ASK_OK);
  result.data = sum;
  return result;
}

static bool is_taken(const struct chunk *result) {
  bool is_sound = call_take_result(calls, 0, result, false, &(struct failure){0});
  is_sound &= !calls->doubts.range.end;
  call_free(calls);
  return is_sound;
}

static const uint32_t sizes[] = {2, 3, 32, 33, 128, 129, 1000, ASK_MAX_RANKS};

Test(checked_call, a_sum_stands_if_it_fits_or_may_wrap) {
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_U64; type++) {
    size_t size = ask_type_size(type);
    uint64_t highest = UINT64_MAX >> (64 - 8 * size + type % 2);
    for (const uint32_t *ranks = sizes; ranks < sizes + COUNT_OF(sizes); ranks++) {
      uint64_t share = highest / *ranks, first = highest - share * (*ranks - 1);
      struct chunk result = add_up(type, *ranks, false, (int64_t)first, (int64_t)share);
      cr_assert(is_taken(&result) && !memcmp(arrays[0] + size, &highest, size));

      uint64_t wrapped = highest * *ranks;
      result = add_up(type, *ranks, false, (int64_t)highest, (int64_t)highest);
      cr_assert_not(is_taken(&result), "%u ranks of %s", *ranks, ask_type_name(type));
      result = add_up(type, *ranks, true, (int64_t)highest, (int64_t)highest);
      cr_assert(is_taken(&result) && !memcmp(arrays[0] + size, &wrapped, size));
    }
  }
}

Test(checked_call, every_flipped_bit_of_an_element_shows) {
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_U64; type++) {
    for (int wrap = 0; wrap < 2; wrap++) {
      for (size_t bit = 0; bit < 8 * COUNT * ask_type_size(type); bit++) {
        struct chunk result = add_up(type, 5, wrap, 3, wrap ? 0x7777777777777777 : 1);
        sum[bit / 8] ^= 1U << bit % 8;
        cr_assert_not(is_taken(&result), "bit %zu of %s", bit, ask_type_name(type));
      }
    }
  }
}

Test(checked_call, a_digest_is_the_weighted_sum_of_its_elements) {
  static uint8_t data[LARGEST_CHUNK];
  for (size_t round = 0; round < 64; round++) {
    size_t count = round < 2 ? LARGEST_CHUNK / 2 : round * round;
    bool is_signed = round % 2;
    __int128 expected = 0;
    for (size_t i = 0; i < count; i++) {
      /* The first two rounds have the largest values. */
      uint16_t bits = round < 2 ? UINT16_MAX >> round : (uint16_t)digest_hash(i + round);
      store16(data + 2 * i, bits);
      __int128 value = (is_signed ? (int16_t)bits : bits) * ((__int128)1 << i % 4 * 16);
      expected = (expected + value * digest_weights()[i / 4]) % DIGEST_PRIME;
    }
    cr_assert_eq(digest_of_integers(data, 2 * count, is_signed ? 0x8000800080008000 : 0),
                 (uint64_t)(expected + DIGEST_PRIME) % DIGEST_PRIME);
  }
}
