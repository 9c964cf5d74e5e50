#include "draw.h"
#include "transcript.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define SUMS(column) .values = {{column, .is_summed = true}}, .value_count = 1

static const struct dialect tsv = {.format = FORMAT_TSV, SUMS(NULL)},
                            csv = {.format = FORMAT_CSV, SUMS(NULL)},
                            words = {.format = FORMAT_WORDS}, tsv_count = {.format = FORMAT_TSV};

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
  expect_start(&csv, "a,1\n\"5\" disk,2\n", "in:2: a quote is out of place in column 1");
  expect_start(&csv, "a,1\nb, \"2\"\n", "in:2: a quote is out of place in column 2");
}

Test(parser, takes_a_quote_within_a_field_as_text) {
  expect_start(&csv, "12\" pizza,3\n\"a\n\",1\n5\"x7\",\"2\"\n", "12\" pizza=3;a\n=1;5\"x7\"=2;");
}

Test(parser, sets_aside_the_values_that_are_no_integers) {
  expect_start(&tsv, "a\t1\nb\t\nc\tNA\nd\t3.0\ne\t-2.50\nf\t1e30\n",
               "a=1;d=3;b|null|;c|null|;e|-25e-1|;f|1e30|;");
}

static struct dialect table_of(enum format format, bool header) {
  return (struct dialect){format,
                          .header = header,
                          .is_table = true,
                          {"1"},
                          1,
                          {{"2", .is_summed = true}, {"3", .is_ordered = true}, {.name = "4"}},
                          3,
                          .most_text_size = 100};
}

Test(parser, reads_a_table) {
  struct dialect table = table_of(FORMAT_CSV, false);
  expect_start(&table, "\"a,b\",1.50,1970-01-02,NA\r\n,\\N,NULL,7\r\n",
               "a,b|15e-1|864e2|null|;null|null|null|some|;");
  expect_start(&table, "a,1,NA,NA\nb,2,DE,x\n", "a|1e0|NA|some|;b|2e0|DE|some|;");
  table = table_of(FORMAT_JSONL, false);
  expect_start(&table,
               "{\"4\":[1],\"2\":0.1,\"1\":\"\",\"x\":{\"3\":1}}\n\n{\"3\":\"\\u0041\",\"1\":null}",
               "|1e-1|null|some|;null|null|A|null|;");
}

Test(parser, reads_what_is_counted_distinctly_as_text) {
  struct dialect table = table_of(FORMAT_CSV, false);
  table.values[0] = (struct value_column){"2", .given_type = CELL_TEXT, .has_distinct_count = true};
  table.value_count = 1;
  expect_start(&table, "a,1.0\na,NA\na,\n", "a|1.0|;a|NA|;a|null|;");
  table.format = FORMAT_JSONL;
  expect_start(&table, "{\"2\":1.0}\n{\"2\":\"\"}\n{\"2\":null}\n", "null|1.0|;null||;null|null|;");
  expect_start(&table, "{\"2\":[]}\n", "in:1: the field \"2\" is an object or an array");
}

Test(parser, gives_each_record_its_time) {
  struct dialect dialect = tsv;
  dialect.time = "1";
  expect_start(&dialect, "1\ta\t5\n2.5\tb\t0.5\n3\tc\t7\n", "a=5@1000;c=7@3000;b|5e-1|@2500;");
  expect_start(&dialect, "1\ta\t5\t6\n", "in:1: 4 columns instead of 3");
  expect_start(&dialect, "1\ta\t5\n\tb\t6\n", "in:2: the time in column 1 is missing");
  dialect.keys[dialect.key_count++] = "1";
  expect_start(&dialect, "1\t5\n", "1=5@1000;");
  dialect = (struct dialect){FORMAT_JSONL, .time = "at.s"};
  expect_start(&dialect, "{\"key\":\"a\",\"at\":{\"s\":2}}\n", "a=1@2000;");
  expect_start(&dialect, "{\"key\":\"a\"}\n", "in:1: the time in column at.s is missing");
  dialect = table_of(FORMAT_CSV, true);
  dialect.time = "s";
  expect_start(&dialect, "k,s,m,c\na,1,2,3\nb,\"4\",5,6\n",
               "a|1e0|2e0|some|@1000;b|4e0|5e0|some|@4000;");
}

Test(parser, all_paths_agree_on_seeded_tables) {
  static const char *const cells[] = {"1", "2.5", "-3", "", "\"4\"", "NA", "77", "0.125"};
  static const char *const oddities[] = {"\"", "\"\"", ",", "\n",      "\r",       " ",
                                         "x",  "\t",   "1", "\"a,b\"", "k,s,m,c\n"};
  for (unsigned seed = 0; seed < 6000; seed++) {
    struct dice dice = dice_of(seed);
    struct dialect table = table_of(FORMAT_CSV, seed % 2);
    table.values[0].is_summed = seed % 3;
    char input[2048], *end = stpcpy(input, table.header ? "k,s,m,c\n" : "");
    for (size_t cell = 0; cell < 24; cell++) {
      for (int side = 0; side < 2; side++) {
        end = stpcpy(end, draw_below(&dice, 40) ? "" : DRAW_FROM(&dice, oddities));
        end = stpcpy(end, !side          ? DRAW_FROM(&dice, cells)
                          : cell % 4 < 3 ? ","
                          : seed % 5     ? "\n"
                                         : "\r\n");
      }
    }
    cr_assert(all_paths_agree(&table, input, (size_t)(end - input)), "seed %u", seed);
  }
}

Test(parser, keeps_keys_of_several_columns_apart) {
  struct dialect dialect = {.format = FORMAT_TSV, .keys = {"1", "2"}, .key_count = 2, SUMS(NULL)};
  expect_start(&dialect, "a,b\tc\t1\na\tb,c\t2\n", "\"a,b\",c=1;a,\"b,c\"=2;");
}

Test(parser, notices_a_number_split_by_the_delimiter) {
  struct dialect dialect = {.format = FORMAT_CSV, SUMS("2")};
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
  const struct dialect *dialects[] = {&tsv, &tsv_count, &words,
                                      &(struct dialect){.format = FORMAT_TSV, .header = true}};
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
