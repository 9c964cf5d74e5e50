#include "cli/number.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <string.h>

static const struct number_style whole = {0}, cents = {2, false}, comma_cents = {2, true};

static void expect(const char *text, struct number_style style, enum number_result result,
                   int64_t value) {
  int64_t got = 0;
  cr_expect_eq(number_parse((const uint8_t *)text, strlen(text), style, &got), result, "%s", text);
  cr_expect_eq(got, value, "%s", text);
}

Test(number, accepts_what_people_type) {
  expect("  +5 ", whole, NUMBER_OK, 5);
  expect("-0", whole, NUMBER_OK, 0);
  expect("0000000000000000000000007", whole, NUMBER_OK, 7);
  expect("1.5", cents, NUMBER_OK, 150);
  expect("-.05", cents, NUMBER_OK, -5);
  expect("3", cents, NUMBER_OK, 300);
  expect("1.2500", cents, NUMBER_OK, 125);
  expect("1,5", comma_cents, NUMBER_OK, 150);
}

Test(number, knows_the_ends_of_int64) {
  expect("9223372036854775807", whole, NUMBER_OK, INT64_MAX);
  expect("-9223372036854775808", whole, NUMBER_OK, INT64_MIN);
  expect("9223372036854775808", whole, NUMBER_TOO_LARGE, 0);
  expect("-9223372036854775809", whole, NUMBER_TOO_LARGE, 0);
  expect("18446744073709551617", whole, NUMBER_TOO_LARGE, 0);
  expect("92233720368547758.07", cents, NUMBER_OK, INT64_MAX);
  expect("92233720368547759", cents, NUMBER_TOO_LARGE, 0);
}

Test(number, never_rounds_or_guesses) {
  expect("1.5", whole, NUMBER_TOO_PRECISE, 0);
  expect("1.000", whole, NUMBER_TOO_PRECISE, 0);
  expect("1.234", cents, NUMBER_TOO_PRECISE, 0);
  expect("1,234", whole, NUMBER_SEPARATORS, 0);
  expect("1,234.50", cents, NUMBER_SEPARATORS, 0);
  expect("1.234,50", comma_cents, NUMBER_SEPARATORS, 0);
  expect("1 234", whole, NUMBER_SEPARATORS, 0);
  expect(" ", whole, NUMBER_EMPTY, 0);
  const char *malformed[] = {"-", ".", "-.", "1e3", "0x10", "--1", "1-", "$5", "(5)", "NaN"};
  for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
    expect(malformed[i], cents, NUMBER_MALFORMED, 0);
}

static void expect_text(int64_t value, struct number_style style, const char *expected) {
  char text[NUMBER_ROOM];
  *number_format(text, value, style) = '\0';
  cr_expect_str_eq(text, expected);
}

Test(number, prints_every_place) {
  expect_text(0, whole, "0");
  expect_text(1000, whole, "1000");
  expect_text(INT64_MIN, whole, "-9223372036854775808");
  expect_text(-5, cents, "-0.05");
  expect_text(150, comma_cents, "1,50");
  expect_text(INT64_MIN, (struct number_style){18, false}, "-9.223372036854775808");
}

Test(number, reads_back_what_it_prints) {
  struct dice dice = dice_of(1);
  for (int i = 0; i < 20000; i++) {
    uint64_t bits = (uint64_t)jrand48(dice.state) << 32 ^ (uint32_t)jrand48(dice.state);
    int64_t value = (int64_t)bits >> draw_below(&dice, 64), back = 0;
    struct number_style style = {(unsigned)draw_below(&dice, 19), i % 2};
    char text[NUMBER_ROOM];
    size_t size = (size_t)(number_format(text, value, style) - text);
    cr_assert_eq(number_parse((const uint8_t *)text, size, style, &back), NUMBER_OK);
    cr_assert_eq(back, value);
  }
}
