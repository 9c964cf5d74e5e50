#include "draw.h"
#include "transcript.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct bad_records bad;
static int warnings[2];

static void catch_warnings(void) {
  cr_assert(pipe(warnings) == 0 && dup2(warnings[1], STDERR_FILENO) >= 0 &&
            fcntl(warnings[0], F_SETFL, O_NONBLOCK) == 0);
}

TestSuite(bad_records, .init = catch_warnings, .timeout = 120);

static const char *take_warnings(void) {
  static char text[1 << 16];
  ssize_t size = read(warnings[0], text, sizeof text - 1);
  text[size > 0 ? size : 0] = '\0';
  return text;
}

Test(bad_records, are_shown_at_a_bounded_rate) {
  for (int i = 0; i < 1000; i++)
    bad_records_add(&bad, &(struct failure){.text = "first"});
  const char *shown = take_warnings();
  cr_assert_eq(scanner_portable.count_byte((const uint8_t *)shown, strlen(shown), '\n'), 10);
  bad.shown_at = bad.shown_at - 10;
  bad_records_add(&bad, &(struct failure){.text = "later"});
  bad_records_add(&bad, &(struct failure){.text = "last"});
  bad_records_summarise(&bad);
  cr_assert_str_eq(take_warnings(),
                   "ask: warning: passed over a bad record, after 990 not shown: later\n"
                   "ask: warning: passed over 1002 bad records in all\n");
}

Test(bad_records, do_not_wait_for_a_full_pipe) {
  enum { PIPE_SIZE = 4096 };
  cr_assert_eq(fcntl(warnings[1], F_SETPIPE_SZ, PIPE_SIZE), PIPE_SIZE);
  cr_assert_eq(write(warnings[1], (char[PIPE_SIZE]){0}, PIPE_SIZE), PIPE_SIZE);
  bad_records_add(&bad, &(struct failure){.text = "unseen"});
  cr_assert_eq(bad_records_count(&bad), 1);
  take_warnings();
}

static void expect(const struct dialect *dialect, const char *input, const char *expected) {
  struct transcript got = transcribe(dialect, &scanner_portable, false, input, strlen(input));
  cr_assert(strcmp(got.text, expected) == 0, "got %.300s\nnot %.300s", got.text, expected);
  cr_assert(all_paths_agree(dialect, input, strlen(input)));
  free(got.text);
}

static struct dialect stream_of(enum format format) {
  return (struct dialect){format,
                          .is_table = true,
                          {"1"},
                          1,
                          {{"2", .is_ordered = true}},
                          1,
                          .most_text_size = 100,
                          .bad_records = &bad,
                          .has_windows = true};
}

Test(bad_records, are_named_by_their_lines) {
  struct dialect csv = stream_of(FORMAT_CSV);
  expect(&csv, "a,1\n\"b\nc,2\n\",x\nd,3\ne,y\n", "a|1e0|;d|3e0|;2 bad");
  const char *shown = take_warnings();
  cr_assert(strstr(shown, "in:2: the value \"x\"") && strstr(shown, "in:6: the value \"y\""));
}

Test(bad_records, set_neither_the_type_nor_the_width) {
  struct dialect tsv = stream_of(FORMAT_TSV);
  expect(&tsv, "a\t-\nb\t2\n", "b|2e0|;1 bad");
  expect(&tsv, "a\t1\t1\nb\t2\nc\t3\n", "b|2e0|;c|3e0|;1 bad");
  expect(&tsv, "a\na\na\nb\t2\n", "b|2e0|;3 bad");
  tsv.values[0].given_type = CELL_DATE;
  expect(&tsv, "a\tx\na\t12:00\nb\t1970-01-02\nc\t1970-01-03\nd\t9999-01-01\n",
         "b|864e2|;c|1728e2|;3 bad");
}

Test(bad_records, include_a_repeated_header) {
  struct dialect counts = {FORMAT_TSV, .header = true, .bad_records = &bad};
  expect(&counts, "k\tv\na\t1\nk\tv\nb\t1\t1\nc\t1\n", "a=1;c=1;2 bad");
}

Test(bad_records, include_a_key_that_leaves_no_room_for_its_window) {
  enum { MOST = ASK_MAX_KEY_SIZE - ASK_WINDOW_KEY_SIZE };
  static char input[MOST + 8], expected[MOST + 16];
  memset(input, 'k', MOST + 1);
  sprintf(expected, "%s=1;0 bad", input + 1);
  for (int i = 0; i < 2; i++) {
    struct dialect counts = {i ? FORMAT_TSV : FORMAT_WORDS, .bad_records = &bad,
                             .has_windows = true};
    expect(&counts, input, "1 bad");
    expect(&counts, input + 1, expected);
  }
}

Test(bad_records, warn_once_of_a_field_that_no_line_has) {
  struct dialect json = stream_of(FORMAT_JSONL);
  char input[256], *end = input;
  for (int i = 0; i < 10; i++)
    end = stpcpy(end, "{\"2\":1}\n");
  cr_assert(all_paths_agree(&json, input, strlen(input)));
  cr_assert_str_eq(take_warnings(),
                   "ask: warning: no line so far has the field \"1\"; check its case, "
                   "and name a field within an object as a.b\n");
}

Test(bad_records, leave_all_their_neighbours) {
  static const struct form {
    enum format format;
    const char *good, *bad[5];
  } forms[] = {{FORMAT_TSV,
                "k%d\t%d\t%d\n",
                {"x\n", "x\t1\t2\t3\n", "x\ty\t1\n", "x\t1\t\n", "x\t1\t1e15\n"}},
               {FORMAT_CSV,
                "\"k%d\",%d,%d\r\n",
                {"x,1,2,3\n", "x,1\n", "\"x\ny\",z,1\n", "x\r,1,2\n", "\"x\"y,1,2\n"}},
               {FORMAT_JSONL,
                "{\"1\":\"k%d\",\"2\":%d,\"3\":%d}\n",
                {"{\"1\":\"x\n", "{\"1\":\"x\",\"2\":1}\n", "{\"1\":\"x\",\"2\":\"y\",\"3\":1}\n",
                 "[[\n", "{\"1\":\"\xFF\",\"2\":1,\"3\":1}\n"}}};
  for (unsigned seed = 0; seed < 60; seed++) {
    struct dice dice = dice_of(seed);
    const struct form *form = &forms[seed % 3];
    struct dialect dialect = stream_of(form->format);
    dialect.time = "3";
    dialect.is_table = seed % 2;
    struct transcript input, expected;
    FILE *in = open_memstream(&input.text, &input.size);
    FILE *out = open_memstream(&expected.text, &expected.size);
    size_t rarity = (size_t)8 << draw_below(&dice, 8), count = 0;
    for (int line = 0; line < 4000; line++) {
      for (; !draw_below(&dice, line ? rarity : 2); count++)
        fputs(DRAW_FROM(&dice, form->bad), in);
      fprintf(in, form->good, line, 10 * line + 1, line);
      fprintf(out, dialect.is_table ? "k%d|%de0|@%d;" : "k%d=%d@%d;", line, 10 * line + 1,
              1000 * line);
    }
    fprintf(out, "%zu bad", count);
    fclose(in);
    fclose(out);
    expect(&dialect, input.text, expected.text);
    free(input.text);
    free(expected.text);
  }
}
