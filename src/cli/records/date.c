#include "cli/records/date.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

enum { SECONDS_A_DAY = 86400, MOST_SIZE = 63 };

/* Returns -1 unless there are from `fewest` to `most` digits. */
static int take_number(const char **at, int fewest, int most) {
  int number = 0, count = 0;
  for (; count < most && isdigit((unsigned char)**at); count++)
    number = 10 * number + *(*at)++ - '0';
  return count >= fewest ? number : -1;
}

static bool take(const char **at, const char *text) {
  bool is_there = strncasecmp(*at, text, strlen(text)) == 0;
  *at += is_there ? strlen(text) : 0;
  return is_there;
}

/* As 1, 01, Jan or January. Returns -1 if it is none. */
static int take_month(const char **at, bool *is_named) {
  struct tm named;
  const char *end = isalpha((unsigned char)**at) ? strptime(*at, "%b", &named) : NULL;
  if (!end)
    return take_number(at, 1, 2);
  *at = end;
  *is_named = true;
  return named.tm_mon + 1;
}

static bool take_separator(const char **at) {
  return take(at, ", ") || (**at && strchr("-/. ", **at) && (++*at, true));
}

/* timegm() would take a lock, and 30 February. */
bool date_set_day(struct date *date, int year, int month, int day) {
  static const uint8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  bool is_leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
  if (year < 1 || month < 1 || month > 12 || day < 1 ||
      day > lengths[month - 1] + (month == 2 && is_leap))
    return false;
  static const uint16_t starts[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  int before = year - 1, days = 365 * before + before / 4 - before / 100 + before / 400;
  days += starts[month - 1] + (month > 2 && is_leap) + day - 1;
  enum { DAYS_BEFORE_1970 = 719162 };
  date->seconds = (int64_t)(days - DAYS_BEFORE_1970) * SECONDS_A_DAY;
  return date->has_day = true;
}

static enum date_result take_day(const char **at, enum date_order order, struct date *date) {
  bool first_is_named = false, second_is_named = false;
  bool begins_with_year = strspn(*at, "0123456789") == 4;
  int first = begins_with_year ? take_number(at, 4, 4) : take_month(at, &first_is_named);
  bool has_points = **at == '.';
  int second = first >= 0 && take_separator(at) ? take_month(at, &second_is_named) : -1;
  if (second < 0 || !take_separator(at) || (first_is_named && second_is_named))
    return DATE_MALFORMED;
  if (begins_with_year)
    return date_set_day(date, first, second, take_number(at, 1, 2)) ? DATE_OK : DATE_MALFORMED;
  size_t year_size = strspn(*at, "0123456789");
  int year = year_size == 2 || year_size == 4 ? take_number(at, 2, 4) : -1;
  /* Excel's years begin with 1930, and POSIX's with 1969. */
  bool has_century = year_size != 2 || year < 30 || year >= 69;
  if (year_size == 2)
    year += year < 69 ? 2000 : 1900;
  bool is_named = first_is_named || second_is_named;
  bool day_is_first = is_named ? second_is_named
                      : order  ? order == DATE_ORDER_DMY
                               : has_points || first > 12;
  if (!date_set_day(date, year, day_is_first ? second : first, day_is_first ? first : second))
    return DATE_MALFORMED;
  /* With a year of two digits, even that may come first. */
  bool is_sure = year_size == 4
                     ? is_named || has_points || first > 12 || second > 12 || first == second
                     : is_named;
  return !order && !is_sure ? DATE_AMBIGUOUS : has_century ? DATE_OK : DATE_NO_CENTURY;
}

static bool take_clock(const char **at, struct date *date) {
  int hour = take_number(at, 1, 2), minute = take(at, ":") ? take_number(at, 2, 2) : -1;
  bool has_seconds = take(at, ":");
  int second = has_seconds ? take_number(at, 2, 2) : 0;
  if (has_seconds && (take(at, ".") || take(at, ","))) {
    const char *first = *at;
    int fraction = take_number(at, 1, 9);
    if (fraction < 0)
      return false;
    date->places = (uint8_t)(*at - first);
    date->nanoseconds = (uint32_t)fraction;
    for (int place = date->places; place < 9; place++)
      date->nanoseconds *= 10;
  }
  if (!take(at, " "))
    take(at, "\xE2\x80\xAF");
  bool is_morning = take(at, "am"), has_half = is_morning || take(at, "pm");
  if (hour < has_half || hour > (has_half ? 12 : 23) || minute < 0 || minute > 59 || second < 0 ||
      second > 59)
    return false;
  hour = has_half ? hour % 12 + (is_morning ? 0 : 12) : hour;
  date->seconds += 3600 * hour + 60 * minute + second;
  return date->has_clock = true;
}

static bool take_zone(const char **at, struct date *date) {
  take(at, " ");
  date->has_zone = take(at, "Z") || take(at, "UTC") || take(at, "GMT");
  if (**at != '+' && **at != '-')
    return true;
  int sign = *(*at)++ == '-' ? -1 : 1, hours = take_number(at, 2, 2);
  int minutes = take(at, ":") || **at ? take_number(at, 2, 2) : 0;
  date->seconds -= sign * (3600 * hours + 60 * minutes);
  date->has_zone = true;
  return hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60;
}

enum date_result date_read(const uint8_t *bytes, size_t size, enum date_order order,
                           struct date *date) {
  char text[MOST_SIZE + 1];
  if (size < 4 || size > MOST_SIZE)
    return DATE_MALFORMED;
  *(char *)mempcpy(text, bytes, size) = '\0';
  *date = (struct date){0};
  const char *at = text, *end = text + size;
  if (text[1] == ':' || text[2] == ':')
    return take_clock(&at, date) && at == end ? DATE_OK : DATE_MALFORMED;
  struct tm weekday;
  const char *after = isalpha((unsigned char)*at) ? strptime(at, "%a", &weekday) : NULL;
  if (after && (at = after, !take_separator(&at)))
    return DATE_MALFORMED;
  enum date_result result = take_day(&at, order, date);
  if (result == DATE_MALFORMED || at == end)
    return result;
  bool has_gap = take(&at, "T") || take(&at, ", ") || take(&at, " ") || take(&at, ":");
  return has_gap && take_clock(&at, date) && take_zone(&at, date) && at == end ? result
                                                                               : DATE_MALFORMED;
}
