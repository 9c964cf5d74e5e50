#include "cli/number.h"

#include <string.h>

static bool is_digit(uint8_t byte) {
  return byte >= '0' && byte <= '9';
}

static bool is_padding(uint8_t byte) {
  return byte == ' ' || byte == '\t' || byte == '\r';
}

static enum number_result name_the_fault(const uint8_t *at, const uint8_t *end) {
  if (at == end || !is_digit(end[-1]))
    return NUMBER_MALFORMED;
  for (; at < end; at++)
    if (!is_digit(*at) && !(*at && strchr(".,' _", *at)))
      return NUMBER_MALFORMED;
  return NUMBER_SEPARATORS;
}

/* Sticks at UINT64_MAX, which no int64 reaches. */
static uint64_t append_digit(uint64_t magnitude, unsigned digit) {
  return magnitude > (UINT64_MAX - 9) / 10 ? UINT64_MAX : magnitude * 10 + digit;
}

enum number_result number_parse(const uint8_t *text, size_t size, struct number_style style,
                                int64_t *value) {
  const uint8_t *at = text, *end = text + size;
  while (at < end && is_padding(*at))
    at++;
  while (at < end && is_padding(end[-1]))
    end--;
  if (at == end)
    return NUMBER_EMPTY;
  bool negative = *at == '-';
  at += negative || *at == '+';

  const uint8_t *first = at;
  uint64_t magnitude = 0;
  for (; at < end && is_digit(*at); at++)
    magnitude = append_digit(magnitude, *at - '0');
  bool has_mark = at < end && *at == (style.decimal_comma ? ',' : '.');
  at += has_mark;

  /* Without decimals even 1.000 is refused: it is a thousand in half of the world. */
  bool too_precise = has_mark && style.decimals == 0;
  unsigned places_left = style.decimals;
  for (; at < end && is_digit(*at); at++) {
    if (places_left) {
      magnitude = append_digit(magnitude, *at - '0');
      places_left--;
    } else if (*at != '0') {
      too_precise = true;
    }
  }
  if (at < end || at - first == has_mark)
    return name_the_fault(first, end);
  if (too_precise)
    return NUMBER_TOO_PRECISE;
  for (; places_left; places_left--)
    magnitude = append_digit(magnitude, 0);
  if (magnitude > (uint64_t)INT64_MAX + negative)
    return NUMBER_TOO_LARGE;
  *value = (int64_t)(negative ? 0 - magnitude : magnitude);
  return NUMBER_OK;
}

/* printf() would take most of the time that a large result needs. */
char *number_format(char *out, int64_t value, struct number_style style) {
  uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
  *out = '-';
  out += value < 0;

  unsigned digits = 1;
  for (uint64_t bound = 10; magnitude >= bound; bound *= 10)
    digits++;
  if (digits <= style.decimals)
    digits = style.decimals + 1;
  char *end = out + digits + (style.decimals > 0), *at = end;
  for (unsigned place = 0; place < style.decimals; place++, magnitude /= 10)
    *--at = (char)('0' + magnitude % 10);
  if (style.decimals)
    *--at = style.decimal_comma ? ',' : '.';
  for (; at > out; magnitude /= 10)
    *--at = (char)('0' + magnitude % 10);
  return end;
}
