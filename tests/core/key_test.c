#include "core/agg/key_load.h"
#include "core/base/text.h"
#include "core/wire/slot_key.h"
#include "support/tuples.h"

#include <criterion/criterion.h>

static struct tuples awkward_keys(void) {
  struct tuples tuples = {0};
  struct stream_shape shape = {.distinct_keys = 1 << 20, .longest_key = 40};
  tuples_draw(&tuples, &(struct random){1}, &shape, 50000);
  return tuples;
}

static bool round_trips(struct short_key key, unsigned width) {
  uint8_t encoded[SHORT_KEY_SIZE];
  bool encodes = width == 1   ? slot_key_encode(encoded, key, 1)
                 : width == 2 ? slot_key_encode(encoded, key, 2)
                              : slot_key_encode(encoded, key, 4);
  return encodes && short_key_equal(slot_key_decode(encoded, width), key);
}

Test(key, survives_every_container_that_it_fits) {
  struct tuples tuples = awkward_keys();
  size_t fitted[5] = {0};
  for (size_t i = 0; i < tuples.count; i++) {
    const uint8_t *bytes = tuples.keys + tuples.offsets[i];
    size_t size = tuples.offsets[i + 1] - tuples.offsets[i];
    struct short_key key;
    if (!short_key_from(&key, bytes, size)) {
      cr_assert_geq(size, SHORT_KEY_SIZE);
      continue;
    }
    cr_assert(short_key_size(key) == size && !memcmp(&key, bytes, size) && !short_key_blank(key));
    for (unsigned width = 1; width <= 4; width *= 2) {
      cr_assert(slot_key_fits(key, width) || size >= 4 * width);
      cr_assert(!slot_key_fits(key, width) || round_trips(key, width), "key %zu", i);
      fitted[width] += slot_key_fits(key, width) && size == 4 * width;
    }
  }
  cr_assert(fitted[1] > 1000 && fitted[2] > 1000 && fitted[4] > 1000);
  tuples_free(&tuples);
}

Test(key, is_tiny_if_one_word_can_tell_it_from_all_others) {
  for (size_t size = 0; size < SHORT_KEY_SIZE; size++) {
    for (unsigned last = 0; last < 2 * 256; last++) {
      uint8_t bytes[1 + SHORT_KEY_SIZE];
      memset(bytes, last < 256 ? 0 : 0xC3, sizeof bytes);
      bytes[size] = (uint8_t)last;
      struct short_key key;
      uint64_t tiny;
      cr_assert(short_key_from(&key, bytes + 1, size));
      bool is_plain = last && (last % 256 < 0xC0 || last % 256 > 0xC7);
      cr_assert_eq(tiny_key_from(&tiny, key), size < 8 || (size == 8 && is_plain));
      cr_assert(!tiny_key_from(&tiny, key) ||
                (tiny && short_key_equal(short_key_of_tiny(tiny), key)));
    }
  }
}

Test(key, has_the_same_fingerprint_in_a_batch) {
  static const uint8_t bytes[400] = "in-network aggregation adds up tuples on their way";
  struct long_key keys[300];
  uint64_t fingerprints[COUNT_OF(keys)];
  for (uint32_t i = 0; i < COUNT_OF(keys); i++)
    keys[i] = (struct long_key){bytes + i % 7, 17 + i * 5 % 130};
  long_key_fingerprints(keys, COUNT_OF(keys), fingerprints);
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    cr_assert_eq(fingerprints[i], key_fingerprint(keys[i].bytes, keys[i].size));
}

Test(key, the_zero_key_is_not_the_blank) {
  static const uint8_t zeros[SHORT_KEY_SIZE];
  for (unsigned width = 1; width <= 2; width++) {
    struct short_key key;
    cr_assert(short_key_from(&key, zeros, 4 * width) && round_trips(key, width));
  }
  cr_assert_not(short_key_from(&(struct short_key){0}, zeros, sizeof zeros));
}

Test(key, one_that_scrambles_to_a_blank_part_gets_no_slot) {
  uint8_t encoded[SHORT_KEY_SIZE];
  struct short_key single = {unscramble32(0), (uint64_t)(KEY_MARK + 4) << 56};
  struct short_key pair = {unscramble64(UINT64_C(7) << 32), (uint64_t)(KEY_MARK + 8) << 56};
  cr_assert(slot_key_fits(single, 1) && !slot_key_encode(encoded, single, 1));
  cr_assert(slot_key_fits(pair, 2) && !slot_key_encode(encoded, pair, 2));
}

/* Programs store these, and peers of different versions must agree on them. */
Test(key, fingerprints_never_change) {
  cr_assert_eq(key_fingerprint((const uint8_t *)"", 0), 0x2FBB0D5C1DC05B18);
  cr_assert_eq(key_fingerprint((const uint8_t *)"switch", 6), 0xBC677BA752051F01);
  cr_assert_eq(key_fingerprint((const uint8_t *)"in-network aggregation", 22), 0xAD0304A982859C);
}

static void check_loader(const char *name) {
  const struct key_loader *loader = key_loader_find(name);
  if (!loader)
    cr_skip_test("this CPU has no %s", name);
  struct tuples tuples = awkward_keys();
  for (size_t first = 0, count = 0; first + 100 < tuples.count;
       first += count, count = first % 97 + 1) {
    /* A buffer of the exact size shows a sanitizer any read past the last key. */
    uint32_t base = tuples.offsets[first], starts[100], sizes[100], hashes[2][100];
    size_t bytes_size = tuples.offsets[first + count] - base;
    uint8_t *bytes = memcpy(malloc(bytes_size + !bytes_size), tuples.keys + base, bytes_size);
    for (size_t i = 0; i < count; i++) {
      starts[i] = tuples.offsets[first + i] - base;
      sizes[i] = tuples.offsets[first + i + 1] - tuples.offsets[first + i];
    }
    struct key_column column = {bytes, bytes_size, starts, sizes, count};
    struct short_key keys[2][100];
    uint8_t cut[2][13] = {0};
    key_loader_find("portable")->load(&column, keys[0], hashes[0], cut[0]);
    loader->load(&column, keys[1], hashes[1], cut[1]);
    cr_assert_arr_eq(cut[0], cut[1], sizeof *cut);
    cr_assert_arr_eq(keys[0], keys[1], count * sizeof **keys);
    cr_assert_arr_eq(hashes[0], hashes[1], count * sizeof **hashes);
    free(bytes);
  }
  tuples_free(&tuples);
}

Test(key, avx2_loads_as_the_portable_code) {
  check_loader("avx2");
}

Test(key, avx512_loads_as_the_portable_code) {
  check_loader("avx512");
}

Test(text, keeps_text_and_escapes_what_a_terminal_would_obey) {
  const char raw[] = "caf\xC3\xA9 \x1B[2J\xC2\x9B\n\xFF\xE2\x82";
  struct shown shown = text_show(raw, sizeof raw - 1);
  cr_assert_str_eq(shown.text, "caf\xC3\xA9 \\x1b[2J\\xc2\\x9b\\x0a\\xff\\xe2\\x82");
  char cut[12];
  text_escape(cut, sizeof cut, "abcdefghijklmnop", 16);
  cr_assert_str_eq(cut, "abcde...");
}
