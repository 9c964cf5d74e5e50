#include "cli/records/timestamp.h"

#include <ask/window.h>
#include <string.h>

static bool is_digit(uint8_t byte) {
  return byte >= '0' && byte <= '9';
}

/* Negative unless both are digits, even as the hundreds or the units of a year. */
static int two_digits(const uint8_t *at) {
  return is_digit(at[0]) && is_digit(at[1]) ? 10 * (at[0] - '0') + at[1] - '0' : -10000;
}

/* Takes a point and its digits, if they are there, and returns their milliseconds. */
static int take_fraction(const uint8_t **at, const uint8_t *end) {
  if (end - *at < 2 || **at != '.' || !is_digit((*at)[1]))
    return 0;
  int ms = 0;
  ++*at;
  for (int place = 0; place < 3; place++)
    ms = 10 * ms + (*at < end && is_digit(**at) ? *(*at)++ - '0' : 0);
  while (*at < end && is_digit(**at))
    ++*at;
  return ms;
}

/* As Z or +01:00. */
static bool read_offset(const uint8_t *at, const uint8_t *end, int *seconds) {
  *seconds = 0;
  if (end - at != 6)
    return end - at == 1 && (*at | 0x20) == 'z';
  int hours = two_digits(at + 1), minutes = two_digits(at + 4);
  *seconds = (*at == '-' ? -60 : 60) * (60 * hours + minutes);
  return (*at == '+' || *at == '-') && at[3] == ':' && (unsigned)hours < 24 &&
         (unsigned)minutes < 60;
}

static bool read_rfc_3339(struct field field, int64_t *ms) {
  const uint8_t *text = field.bytes, *end = text + field.size;
  if (field.size < 20 || text[4] != '-' || text[7] != '-' ||
      ((text[10] | 0x20) != 't' && text[10] != ' ') || text[13] != ':' || text[16] != ':')
    return false;
  const uint8_t *at = text + 19;
  int hour = two_digits(text + 11), minute = two_digits(text + 14), second = two_digits(text + 17);
  int fraction = take_fraction(&at, end), offset;
  struct date day;
  if ((unsigned)hour > 23 || (unsigned)minute > 59 || (unsigned)second > 60 ||
      !read_offset(at, end, &offset) ||
      !date_set_day(&day, 100 * two_digits(text) + two_digits(text + 2), two_digits(text + 5),
                    two_digits(text + 8)))
    return false;
  int64_t seconds = day.seconds + (3600 * hour + 60 * minute + second - offset);
  /* A leap second stays in the day that it ends. */
  *ms = 1000 * seconds + (second == 60 ? -1 : fraction);
  return second < 60 || seconds % 86400 == 0;
}

static bool read_plain_seconds(struct field field, int64_t *ms) {
  enum { MOST_DIGITS = 12 };
  const uint8_t *at = field.bytes, *end = at + field.size;
  int64_t seconds = 0;
  for (; at < end && at < field.bytes + MOST_DIGITS && is_digit(*at); at++)
    seconds = 10 * seconds + *at - '0';
  bool has_digits = at > field.bytes;
  *ms = 1000 * seconds + take_fraction(&at, end);
  return has_digits && at == end;
}

static bool is_in_range(__int128 ms) {
  return ms >= ASK_MIN_TIME_MS && ms <= ASK_MAX_TIME_MS;
}

/* These two return what is wrong, or NULL. */
static const char *read_seconds(ask_number number, int64_t *ms) {
  __int128 value = (__int128)((unsigned __int128)(uint64_t)number.high << 64 | number.low);
  int exponent = number.exponent + 3;
  for (; exponent < 0; exponent++)
    value = value / 10 - (value % 10 < 0);
  for (; exponent > 0 && is_in_range(value); exponent--)
    value *= 10;
  *ms = (int64_t)value;
  return number.kind               ? "is not finite"
         : value > ASK_MAX_TIME_MS ? "is past the year 9999; it looks like milliseconds or finer, "
                                     "but --time takes seconds"
         : value < ASK_MIN_TIME_MS ? "is before the year 1"
                                   : NULL;
}

static const char *read_any_form(const struct dialect *dialect, struct field field, int64_t *ms) {
  /* As Apache's %t has them. */
  if (field.size > 2 && field.bytes[0] == '[' && field.bytes[field.size - 1] == ']')
    field = (struct field){field.bytes + 1, field.size - 2};
  ask_number number;
  struct number_style style = {.decimal_comma = dialect->numbers.decimal_comma};
  if (number_read(field.bytes, field.size, style, &number) == NUMBER_OK)
    return read_seconds(number, ms);
  struct date date;
  enum date_result result = date_read(field.bytes, field.size, dialect->date_order, &date);
  if (result == DATE_MALFORMED || result == DATE_NO_CENTURY || !date.has_day)
    return "is neither as in RFC 3339, such as 2027-01-15T08:00:00Z, nor Unix seconds";
  if (!date.has_zone)
    return "has no time zone; end it in Z for UTC, or in an offset such as +01:00";
  if (result == DATE_AMBIGUOUS)
    return "is an ambiguous date; give --date-order dmy or --date-order mdy";
  *ms = 1000 * date.seconds + date.nanoseconds / 1000000;
  return is_in_range(*ms) ? NULL : "is outside the years 1 to 9999";
}

bool timestamp_read(const struct dialect *dialect, struct last_timestamp *last, struct field field,
                    int64_t *ms, struct failure *failure) {
  field = field_trim(field);
  if (!field.size)
    return FAIL(failure, "the time in column %s is missing or null", dialect->time);
  if ((read_rfc_3339(field, ms) || read_plain_seconds(field, ms)) && is_in_range(*ms))
    return true;
  if (field.size == last->size && memcmp(field.bytes, last->text, field.size) == 0) {
    *ms = last->ms;
    return true;
  }
  const char *problem = read_any_form(dialect, field, ms);
  if (problem)
    return FAIL(failure, "the time \"%s\" in column %s %s", excerpt(field.bytes, field.size).text,
                dialect->time, problem);
  if (field.size <= sizeof last->text) {
    *last = (struct last_timestamp){.size = field.size, .ms = *ms};
    memcpy(last->text, field.bytes, field.size);
  }
  return true;
}
