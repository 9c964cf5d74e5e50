#include "cli/number.h"

#include "core/base/base.h"

#include <strings.h>

struct reading {
  const uint8_t *at, *end;
  uint128 mantissa;
  size_t digits; /* Of the mantissa. */
  size_t zeros;  /* That follow those. */
};

static bool is_digit(uint8_t byte) {
  return byte >= '0' && byte <= '9';
}

static bool is_padding(uint8_t byte) {
  return byte == ' ' || byte == '\t' || byte == '\r';
}

static bool take(struct reading *self, const char *text) {
  size_t size = strlen(text);
  bool is_there = (size_t)(self->end - self->at) >= size &&
                  strncasecmp((const char *)self->at, text, size) == 0;
  self->at += is_there ? size : 0;
  return is_there;
}

static size_t take_digits(struct reading *self) {
  const uint8_t *first = self->at;
  for (; self->at < self->end && is_digit(*self->at); self->at++) {
    if (*self->at == '0') {
      self->zeros += self->digits > 0;
      continue;
    }
    self->digits += self->zeros + 1;
    for (; self->zeros && self->digits <= MAX_DIGITS; self->zeros--)
      self->mantissa *= 10;
    self->zeros = 0;
    self->mantissa = 10 * self->mantissa + (unsigned)(*self->at - '0');
  }
  return (size_t)(self->at - first);
}

/* Returns how many follow the first, or SIZE_MAX if one is not of three digits. */
static size_t take_groups(struct reading *self, const char *separator) {
  size_t groups = 0;
  for (; take(self, separator); groups++)
    if (take_digits(self) != 3)
      return SIZE_MAX;
  return groups;
}

static bool take_exponent(struct reading *self, int64_t *exponent) {
  bool is_negative = take(self, "-");
  const uint8_t *first = self->at += !is_negative && self->at < self->end && *self->at == '+';
  int64_t size = 0;
  for (; self->at < self->end && is_digit(*self->at); self->at++)
    size = MIN(10 * size + (*self->at - '0'), INT32_MAX);
  *exponent += is_negative ? -size : size;
  return self->at > first;
}

static enum number_result name_the_fault(const uint8_t *at, const uint8_t *end) {
  if (at == end || !is_digit(end[-1]))
    return NUMBER_MALFORMED;
  for (; at < end; at++)
    if (!is_digit(*at) && !(*at && strchr(".,' _", *at)))
      return NUMBER_MALFORMED;
  return NUMBER_SEPARATORS;
}

static void set_mantissa(ask_number *number, int128 mantissa) {
  number->low = (uint64_t)mantissa;
  number->high = (int64_t)(mantissa >> 64);
}

bool number_shift(ask_number *number, unsigned places) {
  int64_t integer = (int64_t)number->low;
  int exponent = number->exponent += integer || number->high ? (int)places : 0;
  bool fits = number->high == integer >> 63 && exponent > 0;
  for (; fits && exponent; exponent--)
    fits = !__builtin_mul_overflow(integer, 10, &integer);
  if (fits && !number->kind) {
    set_mantissa(number, integer);
    number->exponent = 0;
  }
  return number->exponent <= ASK_MAX_EXPONENT;
}

/* Leaves the mantissa without the zeros at its end. */
static enum number_result read_magnitude(struct reading *self, struct number_style style,
                                         int64_t *exponent) {
  /* The last three are the no-break spaces and the apostrophe that spreadsheets write. */
  const char *separators[] = {
      style.decimal_comma ? "." : ",", " ", "'", "_", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"};
  const char *mark = style.decimal_comma ? "," : ".";
  const uint8_t *first = self->at;
  size_t whole = take_digits(self), groups = 0, tried = 0;
  bool may_be_group = whole >= 1 && whole <= 3 && *first != '0';
  while (may_be_group && !groups && tried < COUNT_OF(separators) && self->at < self->end &&
         *self->at != (uint8_t)*mark)
    groups = take_groups(self, separators[tried++]);
  bool has_mark = groups != SIZE_MAX && take(self, mark);
  size_t places = has_mark ? take_digits(self) : 0;
  *exponent = (int64_t)self->zeros - (int64_t)places;
  bool has_exponent = self->at < self->end && take(self, "e");
  if (groups == SIZE_MAX || whole + places == 0 ||
      (has_exponent && !take_exponent(self, exponent)) || self->at < self->end)
    return name_the_fault(first, self->end);
  bool is_one_group =
      has_mark ? style.doubts_the_mark && may_be_group && !groups && places == 3 && !has_exponent
               : groups == 1 && tried == 1;
  return is_one_group && !style.has_thousands ? NUMBER_AMBIGUOUS : NUMBER_OK;
}

enum number_result number_read(const uint8_t *text, size_t size, struct number_style style,
                               ask_number *number) {
  struct reading self = {text, .end = text + size};
  while (self.at < self.end && is_padding(*self.at))
    self.at++;
  while (self.at < self.end && is_padding(self.end[-1]))
    self.end--;
  if (self.at == self.end)
    return NUMBER_EMPTY;
  bool is_negative = false;
  *number = (ask_number){0};
  if (!is_digit(*self.at)) {
    bool has_brackets = self.end[-1] == ')' && take(&self, "(");
    self.end -= has_brackets;
    is_negative = has_brackets || take(&self, "-") || take(&self, "\xE2\x88\x92");
    self.at += !is_negative && *self.at == '+';
    number->kind = take(&self, "nan")                              ? ASK_NUMBER_NAN
                   : take(&self, "infinity") || take(&self, "inf") ? ASK_NUMBER_INFINITE
                                                                   : ASK_NUMBER_FINITE;
  }
  if (number->kind) {
    number->high = is_negative ? -1 : 0;
    return self.at == self.end ? NUMBER_OK : NUMBER_MALFORMED;
  }
  int64_t exponent;
  enum number_result result = read_magnitude(&self, style, &exponent);
  if (result || !self.digits)
    return result;
  if (self.digits > MAX_DIGITS)
    return NUMBER_TOO_LONG;
  if (exponent < -ASK_MAX_EXPONENT || exponent + (int64_t)self.digits > ASK_MAX_EXPONENT)
    return NUMBER_OUT_OF_RANGE;
  if (style.decimals && exponent < -(int64_t)style.decimals)
    return NUMBER_TOO_PRECISE;
  set_mantissa(number, is_negative ? -(int128)self.mantissa : (int128)self.mantissa);
  number->exponent = (int32_t)exponent;
  number_shift(number, 0);
  return NUMBER_OK;
}
