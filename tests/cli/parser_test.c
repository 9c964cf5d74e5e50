#include "draw.h"
#include "transcript.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static const struct dialect tsv = {.format = FORMAT_TSV}, csv = {.format = FORMAT_CSV},
                            words = {.format = FORMAT_WORDS},
                            tsv_count = {.format = FORMAT_TSV, .counting = true};

static void expect_start(const struct dialect *dialect, const char *input, const char *start) {
  struct transcript got = transcribe(dialect, &scanner_portable, false, input, strlen(input));
  bool is_message = strncmp(start, "in:", 3) == 0;
  cr_expect(strncmp(got.text, start, is_message ? strlen(start) : SIZE_MAX / 2) == 0,
            "got %.200s\nnot %.200s", got.text, start);
  cr_expect(all_paths_agree(dialect, input, strlen(input)));
  free(got.text);
}

Test(parser, reads_untidy_tsv) {
  expect_start(&tsv, "\na\t1\r\n \n\t\n b \t +2 \n\t-3\nc\t4\t\t\nd\t12345678901",
               "a=1; b =2;=-3;c=4;d=12345678901;");
}

Test(parser, counts_with_or_without_a_value) {
  expect_start(&tsv_count, "a\nb\tx\n\nc\r\n d\n", "a=1;b=1;c=1; d=1;");
  expect_start(&tsv_count, "a\nb\tx\ty\n", "in:2: 3 columns instead of 2");
}

Test(parser, reads_quoted_csv) {
  expect_start(&csv, "\"a,\"\"b\"\"\r\nc\",1\r\n,\n x ,\"2\"\n\"\",3", "a,\"b\"\r\nc=1; x =2;=3;");
}

Test(parser, counts_the_lines_inside_quotes) {
  expect_start(&csv, "\"a\n\nb\",1\nc,x\n", "in:4: the value \"x\" is not a number");
  expect_start(&csv, "a,1\n\"b,2\nc,3\n", "in:2: a quote is never closed");
  expect_start(&csv, "a,1\n5\" disk,2\n", "in:2: a quote is out of place in column 1");
}

Test(parser, keeps_keys_of_several_columns_apart) {
  struct dialect dialect = {
      .format = FORMAT_TSV, .keys = (const char *[]){"1", "2"}, .key_count = 2};
  expect_start(&dialect, "a,b\tc\t1\na\tb,c\t2\n", "\"a,b\",c=1;a,\"b,c\"=2;");
}

Test(parser, notices_a_number_split_by_the_delimiter) {
  struct dialect dialect = {.format = FORMAT_CSV, .value = "2"};
  expect_start(&dialect, "a,5\nb,1,234\n", "in:2: 3 columns where line 1 has 2");
  expect_start(&dialect, "b,1,234\na,5\n", "in:2: 2 of 3 columns");
  dialect.header = true;
  expect_start(&dialect, "name,amount,note\nb,1,234,\n",
               "in:2: 4 columns where the header in line 1 has 3");
}

static char *repeated(char byte, size_t count, const char *end) {
  char *text = malloc(count + strlen(end) + 1);
  cr_assert_not_null(text);
  memset(text, byte, count);
  memcpy(text + count, end, strlen(end) + 1);
  return text;
}

Test(parser, takes_the_longest_key_and_no_longer) {
  const struct {
    const struct dialect *dialect;
    const char *end;
  } forms[] = {{&words, " "}, {&tsv, "\t1\n"}, {&csv, ",1\n"}, {&tsv_count, "\n"}};
  char *expected = repeated('k', ASK_MAX_KEY_SIZE, "=1;");
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    char *too_long = repeated('k', ASK_MAX_KEY_SIZE + 1, forms[i].end);
    expect_start(forms[i].dialect, too_long + 1, expected);
    expect_start(forms[i].dialect, too_long,
                 i ? "in:1: the key is longer" : "in:1: a word is long");
    free(too_long);
  }
  free(expected);
}

Test(parser, holds_the_densest_input) {
  enum { RECORDS = 30000 };
  static char input[2 * RECORDS + 1], expected[4 * RECORDS + 1];
  for (char *in = input, *out = expected; in < input + 2 * RECORDS;) {
    in = stpcpy(in, "a\n");
    out = stpcpy(out, "a=1;");
  }
  expect_start(&words, input, expected);
  expect_start(&tsv_count, input, expected);
}

Test(parser, reads_back_seeded_records) {
  static const char *const line_ends[] = {"\n", "\n", "\n", "\r\n", " \n", "\n\n", "\t\n"};
  for (unsigned seed = 0; seed < 40; seed++) {
    struct dice dice = dice_of(seed);
    struct transcript input, expected;
    FILE *in = open_memstream(&input.text, &input.size);
    FILE *out = open_memstream(&expected.text, &expected.size);
    for (size_t lines = draw_below(&dice, 5000); lines; lines--) {
      long value = jrand48(dice.state) >> draw_below(&dice, 32);
      int key_size = (int)draw_below(&dice, 20);
      fprintf(in, "%.*s\t%ld%s", key_size, "k e,y-1234567890\"abc", value,
              DRAW_FROM(&dice, line_ends));
      fprintf(out, "%.*s=%ld;", key_size, "k e,y-1234567890\"abc", value);
    }
    fclose(in);
    fclose(out);
    expect_start(&tsv, input.text, expected.text);
    free(input.text);
    free(expected.text);
  }
}

/* The drawn line lies among enough ordinary ones for the vector code to take them as a group. */
Test(parser, all_paths_agree_on_seeded_rubbish) {
  static const char *const pieces[] = {"a\t1\n", "0",  "9",  "123",  "45678", "a",
                                       "\t",     "\n", "\r", " ",    "-",     "-",
                                       ":",      "/",  ".",  "\xb5", "\v",    "\xef\xbb\xbf"};
  const struct dialect *dialects[] = {
      &tsv, &tsv_count, &words,
      &(struct dialect){.format = FORMAT_TSV, .counting = true, .header = true}};
  for (unsigned seed = 0; seed < 6000; seed++) {
    struct dice dice = dice_of(seed);
    char input[2048], *end = input;
    size_t odd_line = 1 + draw_below(&dice, PAIR_GROUP + 1);
    for (size_t line = 0; line < 2 * PAIR_GROUP; line++) {
      end = stpcpy(end, "k\t");
      if (line != odd_line)
        end += sprintf(end, line % 2 ? "%ld" : "%ld\r", jrand48(dice.state) >> (18 + line % 14));
      for (size_t left = line == odd_line ? draw_below(&dice, 1 + seed / 4 % 8) : 0; left; left--)
        end = stpcpy(end, DRAW_FROM(&dice, pieces));
      end = stpcpy(end, "\n");
    }
    cr_assert(all_paths_agree(dialects[seed % 4], input, (size_t)(end - input)), "seed %u", seed);
  }
}
