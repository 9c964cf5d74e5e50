#include "cli/number.h"
#include "cli/records/digits.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <stdio.h>

static const struct number_style any = {0}, cents = {.decimals = 2},
                                 comma = {.decimal_comma = true},
                                 thousands = {.has_thousands = true},
                                 semicolons = {.doubts_the_mark = true};

static enum number_result read_text(const char *text, struct number_style style,
                                    ask_number *number) {
  return number_read((const uint8_t *)text, strlen(text), style, number);
}

static void expect(const char *text, struct number_style style, __int128 mantissa, int exponent) {
  ask_number got = {0};
  cr_expect_eq(read_text(text, style, &got), NUMBER_OK, "%s", text);
  cr_expect(got.low == (uint64_t)mantissa && got.high == (int64_t)(mantissa >> 64) &&
                got.exponent == exponent && !got.kind,
            "%s", text);
}

static void expect_refusal(const char *text, struct number_style style, enum number_result result) {
  cr_expect_eq(read_text(text, style, &(ask_number){0}), result, "%s", text);
}

Test(number, is_the_decimal_that_it_spells) {
  expect("  +5 ", any, 5, 0);
  expect("-0", any, 0, 0);
  expect("0e999999999999", any, 0, 0);
  expect("00000000000000000000000000000000000000000007", any, 7, 0);
  expect("3.0", any, 3, 0);
  expect("1e+05", any, 100000, 0);
  expect("1.250E+01", any, 125, -1);
  expect("6.2e-05", any, 62, -6);
  expect("-.05", cents, -5, -2);
  expect("1.2500", cents, 125, -2);
  expect("1,5", comma, 15, -1);
  expect("1e308", any, 1, 308);
  expect("4.9e-324", any, 49, -325);
  expect("9223372036854775808", any, (__int128)INT64_MAX + 1, 0);
  expect("-9223372036854775808", any, INT64_MIN, 0);
}

Test(number, takes_what_spreadsheets_write) {
  expect("1,234.50", any, 12345, -1);
  expect("1,234,567", any, 1234567, 0);
  expect("1.234,50", comma, 12345, -1);
  expect("1\u202F234,5", comma, 12345, -1);
  expect("1'234", any, 1234, 0);
  expect("1,234", thousands, 1234, 0);
  expect("(12.50)", any, -125, -1);
  expect("\u22127", any, -7, 0);
  expect("0.125", semicolons, 125, -3);
}

Test(number, knows_nan_and_infinity) {
  ask_number got;
  cr_expect(!read_text("NaN", any, &got) && got.kind == ASK_NUMBER_NAN);
  cr_expect(!read_text("-inf", any, &got) && got.kind == ASK_NUMBER_INFINITE && got.high < 0);
  cr_expect(!read_text("Infinity", any, &got) && got.kind == ASK_NUMBER_INFINITE && !got.high);
}

Test(number, never_rounds_or_guesses) {
  expect_refusal("1.234", cents, NUMBER_TOO_PRECISE);
  expect_refusal("1,234", any, NUMBER_AMBIGUOUS);
  expect_refusal("1.234", comma, NUMBER_AMBIGUOUS);
  expect_refusal("1.234", semicolons, NUMBER_AMBIGUOUS);
  const char *odd_groups[] = {"1,5",      "0,125",     "1234,567", "1,23.5",
                              "1.234,50", "1 234,567", "1.2.3"};
  for (size_t i = 0; i < sizeof odd_groups / sizeof *odd_groups; i++)
    expect_refusal(odd_groups[i], thousands, NUMBER_SEPARATORS);
  expect_refusal(" ", any, NUMBER_EMPTY);
  const char *malformed[] = {"-",   ".",  "-.", "1e", "e3", "1e+-3", "1e-+3", "0x10",
                             "--1", "1-", "$5", "(5", "()", "(-5)",  "5%",    "info"};
  for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
    expect_refusal(malformed[i], any, NUMBER_MALFORMED);
}

Test(number, has_limits) {
  expect_refusal("99999999999999999999999999999999999999", any, NUMBER_OK);
  expect_refusal("1.00000000000000000000000000000000000001", any, NUMBER_TOO_LONG);
  expect_refusal("9e399", any, NUMBER_OK);
  expect_refusal("1e400", any, NUMBER_OUT_OF_RANGE);
  expect_refusal("1e-400", any, NUMBER_OK);
  expect_refusal("1.5e-400", any, NUMBER_OUT_OF_RANGE);
  expect_refusal("1e99999999999999999999", any, NUMBER_OUT_OF_RANGE);
}

Test(number, is_the_same_by_the_short_way) {
  static const char *const pieces[] = {"0", "7", "19", "0", "4096", "31", ".", ".", "-", "e", " "};
  size_t taken = 0;
  for (unsigned seed = 0; seed < 50000; seed++) {
    struct dice dice = dice_of(seed);
    char text[128], *end = text;
    memset(text, '5', sizeof text);
    for (size_t left = draw_below(&dice, 9); left; left--)
      end = stpcpy(end, DRAW_FROM(&dice, pieces));
    *end = seed % 2 ? ',' : '\n';
    ask_number quick, full;
    if (!parse_short_decimal((const uint8_t *)text, (size_t)(end - text), '.', &quick))
      continue;
    taken++;
    cr_assert_eq(number_read((const uint8_t *)text, (size_t)(end - text), any, &full), NUMBER_OK);
    for (; full.exponent > quick.exponent; full.exponent--)
      full.low *= 10;
    cr_assert(full.low == quick.low && full.high == quick.high, "%.*s", (int)(end - text), text);
  }
  cr_expect_gt(taken, 5000);
}
