#include "cli/records/scan.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 700, ROOM = MAX_SIZE + SCAN_SLACK };

Test(scan, portable_splits_at_the_six_whitespace_bytes) {
  const uint8_t text[] = "a\tbb\nc\vd\fe\rf  \x08\x0e\xa0\x85\0g";
  uint32_t offsets[ROOM], lengths[ROOM];
  cr_assert_eq(scanner_portable.split_words(text, 0, sizeof text - 1, offsets, lengths), 7);
  cr_assert_arr_eq(offsets, ((uint32_t[]){0, 2, 5, 7, 9, 11, 14}), 7 * sizeof *offsets);
  cr_assert_arr_eq(lengths, ((uint32_t[]){1, 2, 1, 1, 1, 1, 6}), 7 * sizeof *lengths);
}

static void compare_with_portable(const char *level) {
  static const uint8_t edges[] = {' ', '\t', '\n', '\v', '\f', '\r', 8, 14, 0, 0x89, 0xA0, 0xFF};
  const struct scanner *vector = scanner_find(level), *portable = &scanner_portable;
  if (!vector) {
    cr_skip_test("this CPU has no %s", level);
    return;
  }
  for (unsigned seed = 0; seed < 5000; seed++) {
    struct dice dice = dice_of(seed);
    uint8_t data[ROOM];
    size_t rarity = (size_t)1 << draw_below(&dice, 9);
    for (size_t i = 0; i < sizeof data; i++)
      data[i] = draw_below(&dice, rarity) ? 'w' : DRAW_FROM(&dice, edges);
    uint32_t to = (uint32_t)draw_below(&dice, MAX_SIZE + 1);
    uint32_t from = (uint32_t)draw_below(&dice, to + 1);

    uint32_t want[2][ROOM], got[2][ROOM];
    size_t count = portable->split_words(data, from, to, want[0], want[1]);
    bool same = vector->split_words(data, from, to, got[0], got[1]) == count &&
                memcmp(got[0], want[0], count * sizeof **got) == 0 &&
                memcmp(got[1], want[1], count * sizeof **got) == 0;
    count = portable->find_separators(data, from, to, '\t', ' ', want[0]);
    same &= vector->find_separators(data, from, to, '\t', ' ', got[0]) == count &&
            memcmp(got[0], want[0], count * sizeof **got) == 0;
    same &= vector->count_byte(data, to, '\n') == portable->count_byte(data, to, '\n');
    cr_assert(same, "seed %u", seed);
  }
}

static void read_pairs_beside_strtol(const char *level) {
  static const char *const sound[] = {"\t0\n",      "\t7\r\n",    "\t-3\n",
                                      "\t999999\n", "\t-90817\n", "\t-0042\r\n"};
  static const char *const faulty[] = {
      "\t\n",   "\t-\n",   "\t\r\n", "\t-\r\n", "\t1234567\n", "\t1:\n",   "\t/1\n",
      "\t1-\n", "\t--1\n", "\t1\t",  "\n1\n",   "\t1\r\r\n",   "\t\xB1\n", "\t12345678901234567\n"};
  const struct scanner *vector = scanner_find(level);
  for (unsigned seed = 0; seed < 2000; seed++) {
    struct dice dice = dice_of(seed);
    char data[2 * ROOM] = "\n", *end = data + 1;
    uint32_t separators[2 * PAIR_GROUP], offsets[ROOM], lengths[ROOM];
    size_t faulty_line = draw_below(&dice, 2 * PAIR_GROUP);
    for (size_t i = 0; i < PAIR_GROUP; i++) {
      end = stpcpy(end, &"key-1"[draw_below(&dice, 6)]);
      separators[2 * i] = (uint32_t)(end - data);
      end = stpcpy(end, i == faulty_line ? DRAW_FROM(&dice, faulty) : DRAW_FROM(&dice, sound));
      separators[2 * i + 1] = (uint32_t)(end - data) - 1;
    }
    int64_t values[ROOM];
    bool is_read =
        vector->read_short_pairs((uint8_t *)data, 1, separators, offsets, lengths, values);
    bool is_right = is_read == (faulty_line >= PAIR_GROUP);
    for (size_t i = 0; is_read && i < PAIR_GROUP; i++)
      is_right &= offsets[i] == (i ? separators[2 * i - 1] + 1 : 1) &&
                  offsets[i] + lengths[i] == separators[2 * i] &&
                  values[i] == strtol(data + separators[2 * i], NULL, 10);
    cr_assert(is_right, "seed %u", seed);
  }
}

Test(scan, avx2_equals_portable) {
  compare_with_portable("avx2");
  read_pairs_beside_strtol("avx2");
}

Test(scan, avx512_equals_portable) {
  compare_with_portable("avx512");
  read_pairs_beside_strtol("avx512");
}
