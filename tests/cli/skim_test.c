/* YAJL is the oracle. */
#include "cli/records/json.h"
#include "cli/records/skim.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <string.h>

static const struct dialect dialect = {
    .is_table = true,
    .keys = {"a", "b.a", "b.b.a", "\xC3\xA9", "b.", "a_name_of_more_than_sixteen_bytes"},
    .key_count = 6,
    .values = {{.name = "b"}, {"c", .is_summed = true}},
    .value_count = 2,
    .time = "a"};
enum { FIELDS = 9, COUNTED = 6 };

static char *draw_space(struct dice *dice, char *end) {
  static const char *const spaces[] = {" ", "\t", "\r", "  "};
  return stpcpy(end, draw_below(dice, 6) ? "" : DRAW_FROM(dice, spaces));
}

static char *draw_string(struct dice *dice, char *end) {
  static const char *const pieces[] = {
      "x",       "some plain text", "\\\"",    "\\\\",    "\\/",     "\\b\\f\\n\\r\\t", "\\u0000",
      "\\u00e9", "\\u07FF",         "\\u0800", "\\uffff", "\x7F",    "\\ud83d\\uDE00",  "\xC3\xA9",
      "{",       "\xE2\x82\xAC",    ",",       ":",       "\\ud7ff", "\xF0\x9F\x98\x80"};
  *end++ = '"';
  for (size_t left = draw_below(dice, 5); left; left--)
    end = stpcpy(end, DRAW_FROM(dice, pieces));
  return stpcpy(end, "\"");
}

static char *draw_value(struct dice *dice, char *end, unsigned depth) {
  static const char *const names[] = {"a",
                                      "b",
                                      "b",
                                      "c",
                                      "b.a",
                                      "b.b",
                                      "",
                                      "x",
                                      "y",
                                      "aa",
                                      "\\u0061",
                                      "\\u00E9",
                                      "\xC3\xA9",
                                      "a_name_of_more_than_sixteen_bytes",
                                      "a_name_of_more_than_sixteen_Bytes"};
  static const char *const scalars[] = {
      "0",    "-0",    "12",   "-1.50",   "1e5",      "0.0E-07",
      "true", "false", "null", "1.25e+3", "12345678", "123456789012345678.123456789"};
  size_t kind = depth ? draw_below(dice, depth < 4 ? 8 : 5) : 7;
  end = draw_space(dice, end);
  if (kind < 5)
    return draw_space(dice,
                      kind < 2 ? draw_string(dice, end) : stpcpy(end, DRAW_FROM(dice, scalars)));
  bool is_array = kind == 5;
  end = draw_space(dice, stpcpy(end, is_array ? "[" : "{"));
  for (size_t left = draw_below(dice, 4) + !depth; left; left--) {
    if (!is_array) {
      end = stpcpy(stpcpy(draw_space(dice, end), "\""), DRAW_FROM(dice, names));
      end = stpcpy(draw_space(dice, stpcpy(end, "\"")), ":");
    }
    end = stpcpy(draw_value(dice, end, depth + 1), left > 1 ? "," : "");
  }
  return draw_space(dice, stpcpy(end, is_array ? "]" : "}"));
}

static size_t damage(struct dice *dice, char *line, size_t size) {
  static const char bytes[] = "{}[]\",:\\ue.-+019dD \t\v\0\x1F\x80\xC0\xE0\xF0\xF8";
  size_t at = draw_below(dice, size), gone = draw_below(dice, 2), added = draw_below(dice, 2);
  if (!gone && !added)
    return at;
  memmove(line + at + added, line + at + gone, size - at - gone);
  if (added)
    line[at] = DRAW_FROM(dice, bytes);
  return size + added - gone;
}

static struct row full, quick;
static struct skimmer skimmer;
static struct json *json;

static void set_up(void) {
  json = json_open(&dialect);
  for (size_t i = 0; i < FIELDS; i++)
    skimmer_want(&skimmer, json_field_name(json, i), i == COUNTED);
}

static void tear_down(void) {
  json_close(json);
}

/* Returns whether the line is valid. */
static bool compare(char *line, size_t size, bool must_skim) {
  line[size] = '\n';
  struct failure failure;
  uint64_t found = 0;
  bool is_valid = json_split(json, (struct field){(uint8_t *)line, size}, false, &full, &failure);
  bool is_same = skim(&skimmer, (uint8_t *)line, &quick, &found);
  if (!is_same && !(is_valid && must_skim))
    return is_valid;
  is_same &= is_valid;
  for (size_t i = 0; is_same && i < FIELDS; i++) {
    struct field want = full.fields[i], got = found >> i & 1 ? quick.fields[i] : (struct field){0};
    is_same =
        !want.bytes == !got.bytes && want.size == got.size &&
        (i == COUNTED || !want.bytes || !got.bytes || memcmp(want.bytes, got.bytes, got.size) == 0);
  }
  if (!is_same)
    cr_assert_fail("%.*s", (int)size, line);
  return is_valid;
}

Test(skim, agrees_with_the_full_parser, .init = set_up, .fini = tear_down) {
  enum { LINES = 100000 };
  static char line[1 << 16];
  size_t valid = 0, valid_if_damaged = 0;
  for (unsigned seed = 0; seed < LINES; seed++) {
    struct dice dice = dice_of(seed);
    size_t size = (size_t)(draw_value(&dice, line, 0) - line);
    valid += compare(line, size, true);
    valid_if_damaged += compare(line, damage(&dice, line, size), false);
  }
  cr_assert(valid > LINES / 3 && valid_if_damaged > LINES / 30 && valid_if_damaged < valid / 2);
}

Test(skim, keeps_the_limit_of_depth, .init = set_up, .fini = tear_down) {
  for (size_t arrays = MAX_JSON_DEPTH - 2; arrays <= MAX_JSON_DEPTH + 1; arrays++) {
    char line[512] = "{\"x\":";
    memset(line + 5, '[', arrays);
    memset(line + 5 + arrays, ']', arrays);
    line[5 + 2 * arrays] = '}';
    cr_assert_eq(compare(line, 6 + 2 * arrays, true), arrays < MAX_JSON_DEPTH);
  }
}
