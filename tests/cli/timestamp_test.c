#include "cli/records/timestamp.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static struct last_timestamp last;
static struct failure failure;

static bool read_text(const char *text, int64_t *ms) {
  return timestamp_read(&(struct dialect){.time = "ts"}, &last,
                        (struct field){(const uint8_t *)text, strlen(text)}, ms, &failure);
}

static void expect(const char *text, int64_t expected) {
  /* The second may be remembered. */
  for (int i = 0; i < 2; i++) {
    int64_t ms = 0;
    cr_assert(read_text(text, &ms), "%s", failure.text);
    cr_assert_eq(ms, expected, "%s", text);
  }
}

Test(timestamp, reads_the_edges) {
  expect("1970-01-01t00:00:01.0019999999999z", 1001);
  expect("1969-12-31 23:59:59.9999Z", -1);
  expect("2016-12-31T23:59:60.5Z", 1483228799999);
  expect("2016-12-31T15:59:60-08:00", 1483228799999);
  expect("0001-01-01T00:00:00Z", ASK_MIN_TIME_MS);
  expect("9999-12-31T23:59:59.9999Z", ASK_MAX_TIME_MS);
  expect(" 253402300799.999 ", ASK_MAX_TIME_MS);
  expect("1.7e9", 1700000000000);
  expect("-0.0001", -1);
  expect("1e-300", 0);
  expect("[01/Jan/1970:01:00:02 +0100]", 2000);
}

Test(timestamp, names_what_is_wrong) {
  static const char *const cases[][2] = {{" ", "missing or null"},
                                         {"1700000000000", "milliseconds"},
                                         {"1700000000000000000", "milliseconds"},
                                         {"1e399", "past the year 9999"},
                                         {"-1e11", "before the year 1"},
                                         {"nan", "not finite"},
                                         {"9999-12-31T23:59:59-01:00", "outside the years"},
                                         {"2026-10-10T13:55:36", "no time zone"},
                                         {"2026-10-10", "no time zone"},
                                         {"1/2/2026 10:00Z", "--date-order"},
                                         {"2026-10-10T13:55:60Z", "RFC 3339"},
                                         {"2026-02-29T13:55:00Z", "RFC 3339"},
                                         {"20x6-10-10T13:55:00Z", "RFC 3339"},
                                         {"2026-10-10T13:55:00.Z", "RFC 3339"},
                                         {"2026-10-10T13:55:00+24:00", "RFC 3339"},
                                         {"13:55:36", "RFC 3339"},
                                         {"-", "RFC 3339"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    cr_assert_not(read_text(cases[i][0], &(int64_t){0}), "%s", cases[i][0]);
    cr_expect(strstr(failure.text, cases[i][1]), "%s", failure.text);
  }
}

Test(timestamp, agrees_with_the_c_library) {
  struct dice dice = dice_of(1);
  for (int i = 0; i < 20000; i++) {
    time_t seconds = (time_t)draw_below(&dice, 200000000000) - 30000000000;
    int micros = (int)draw_below(&dice, 1000000), offset = (int)draw_below(&dice, 2879) - 1439;
    struct tm local;
    gmtime_r(&(time_t){seconds + 60 * offset}, &local);
    local.tm_gmtoff = 60 * offset;
    char text[80];
    sprintf(text + strftime(text, sizeof text, "%FT%T", &local), ".%06d%c%02d:%02d", micros,
            offset < 0 ? '-' : '+', abs(offset) / 60, abs(offset) % 60);
    expect(text, 1000 * seconds + micros / 1000);
    strftime(text, sizeof text, "%d/%b/%Y:%T %z", &local);
    expect(text, 1000 * seconds);
    sprintf(text, i % 2 ? "%ld.%06d" : "%ld%06de-6", labs(seconds), micros);
    expect(text, 1000 * labs(seconds) + micros / 1000);
  }
}
