#include "cli/records/date.h"
#include "draw.h"

#include <criterion/criterion.h>
#include <string.h>
#include <time.h>

enum { MARCH_1_2024 = 1709251200, NOON = 12 * 3600 };

static enum date_result read_text(const char *text, enum date_order order, struct date *date) {
  return date_read((const uint8_t *)text, strlen(text), order, date);
}

static void expect(const char *text, enum date_order order, int64_t seconds) {
  struct date date = {0};
  cr_expect_eq(read_text(text, order, &date), DATE_OK, "%s", text);
  cr_expect_eq(date.seconds, seconds, "%s", text);
}

Test(date, reads_the_forms_that_cannot_be_mistaken) {
  const char *forms[] = {"2024-03-01", "2024/3/1",    "01.03.2024",   "1 Mar 2024",
                         "01-MAR-24",  "Mar 1, 2024", "March 1 2024", "Friday, March 1, 2024"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
    expect(forms[i], DATE_ORDER_UNKNOWN, MARCH_1_2024);
  expect("13/03/2024", DATE_ORDER_UNKNOWN, MARCH_1_2024 + 12 * 86400);
  expect("3/13/2024", DATE_ORDER_UNKNOWN, MARCH_1_2024 + 12 * 86400);
  const char *noons[] = {"2024-03-01T12:00:00Z",         "2024-03-01 12:00",
                         "2024-03-01 13:30:00+01:30",    "2024-03-01 07:00:00-05",
                         "01/Mar/2024:13:00:00 +0100",   "Mar 1, 2024 12:00 PM",
                         "Fri, 01 Mar 2024 12:00:00 GMT"};
  for (size_t i = 0; i < sizeof noons / sizeof *noons; i++)
    expect(noons[i], DATE_ORDER_UNKNOWN, MARCH_1_2024 + NOON);
  expect("12:05 am", DATE_ORDER_UNKNOWN, 300);
}

Test(date, needs_an_order_for_the_others) {
  const char *forms[] = {"1/3/2024", "01-03-2024", "01.03.24", "1/3/24"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    cr_expect_eq(read_text(forms[i], DATE_ORDER_UNKNOWN, &(struct date){0}), DATE_AMBIGUOUS);
    expect(forms[i], DATE_ORDER_DMY, MARCH_1_2024);
    expect(forms[i], DATE_ORDER_MDY, MARCH_1_2024 - 58 * 86400);
  }
  cr_expect_eq(read_text("13/3/2024", DATE_ORDER_MDY, &(struct date){0}), DATE_MALFORMED);
}

Test(date, refuses_what_is_no_date) {
  const char *forms[] = {"2023-02-29",
                         "2024-13-01",
                         "2024-03",
                         "0000-01-01",
                         "2024-03-01 24:00",
                         "2024-03-01x",
                         "2024-03-01 12:00:00.1234567891",
                         "13:00 pm",
                         "2024-03-01 12:00 CET",
                         "Mar Mar 2024"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
    cr_expect_eq(read_text(forms[i], DATE_ORDER_DMY, &(struct date){0}), DATE_MALFORMED, "%s",
                 forms[i]);
}

Test(date, agrees_with_the_c_library) {
  struct dice dice = dice_of(1);
  for (int i = 0; i < 20000; i++) {
    time_t seconds =
        (time_t)draw_below(&dice, 3200000) * 86400 + (time_t)draw_below(&dice, 86400) - 30000000000;
    char text[64];
    strftime(text, sizeof text, i % 2 ? "%FT%T.25" : "%a, %d %b %Y %I:%M:%S.250 %p",
             gmtime(&seconds));
    struct date date;
    cr_assert_eq(read_text(text, DATE_ORDER_UNKNOWN, &date), DATE_OK, "%s", text);
    cr_assert(date.seconds == seconds && date.nanoseconds == 250000000, "%s", text);
  }
}
