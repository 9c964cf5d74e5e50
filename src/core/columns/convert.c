#include "core/columns/convert.h"

#include "core/columns/vector.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LIMB_DIGITS = 18, LIMB_BITS = 60, MOST_DIGITS = MOST_LIMBS * LIMB_DIGITS };
enum { SECONDS_A_DAY = 86400 };

static int bit_length(uint128 n) {
  return n >> 64 ? 128 - __builtin_clzll((uint64_t)(n >> 64)) : 64 - __builtin_clzll((uint64_t)n);
}

/* With zeros in front, up to `fewest`. */
static inline char *write_digits(char *out, uint64_t n, int fewest) {
  int count = bit_length(n | 1) * 1233 >> 12;
  count = MAX(count + (n >= powers_of_ten[count]), fewest);
  for (int i = count; i--; n /= 10)
    out[i] = (char)('0' + n % 10);
  return out + count;
}

/* Below 10^8, with no branch, since lengths cannot be predicted. It may write 8 bytes. */
static inline char *write_few_digits(char *out, uint64_t n) {
  uint64_t fours = n / 10000 | n % 10000 << 32;
  uint64_t hundreds = fours * 10486 >> 20 & 0x7F0000007F;
  uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
  uint64_t digits = tens | (twos - 10 * tens) << 8;
  int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
  store64(out, (digits | 0x3030303030303030) >> 8 * zeros);
  return out + 8 - zeros;
}

/* A decimal as its digits times a power of ten. They neither begin nor end in 0. */
struct digits {
  bool is_negative;
  int count, exponent;
  char text[MOST_DIGITS];
};

static void digits_of(struct digits *digits, struct value number) {
  char *end = digits->text;
  if (value_is_short(number)) {
    uint128 size = magnitude128(value_mantissa(number));
    digits->is_negative = value_mantissa(number) < 0;
    digits->exponent = value_exponent(number);
    end = size >> 64 ? write_digits(write_digits(end, (uint64_t)(size / DECIMAL_LIMB), 0),
                                    (uint64_t)(size % DECIMAL_LIMB), LIMB_DIGITS)
                     : write_digits(end, (uint64_t)size, 0);
  } else {
    struct limbs room;
    number = value_in_limbs(number, &room);
    digits->is_negative = false;
    digits->exponent = number.first_limb * LIMB_DIGITS;
    for (size_t i = value_limbs(number); i--;) {
      digits->is_negative |= value_limb(number, i) < 0;
      end =
          write_digits(end, magnitude(value_limb(number, i)), end > digits->text ? LIMB_DIGITS : 0);
    }
  }
  for (; end > digits->text && end[-1] == '0'; end--)
    digits->exponent++;
  digits->count = (int)(end - digits->text);
}

/* ---- Doubles ------------------------------------------------------------------------------ */

/* Of n * 2^exponent, and a little more if it is inexact, in which case n has over 54 bits. */
static double round_to_double(uint128 n, bool is_inexact, int exponent) {
  int length = bit_length(n), dropped = MAX(length - 53, -1074 - exponent);
  uint64_t bits = 0;
  if (dropped <= 0) {
    bits = (uint64_t)n << -dropped;
  } else if (dropped <= length) {
    uint128 half = (uint128)1 << (dropped - 1), rest = n & (2 * half - 1);
    bits = (uint64_t)(n >> (dropped - 1) >> 1);
    bits += rest > half || (rest == half && (is_inexact || bits & 1));
  }
  /* The leading bit carries into the exponent. */
  bits += (uint64_t)MIN(exponent + dropped + 1074, 0x7FF) << 52;
  double number;
  store64(&number, MIN(bits, UINT64_C(0x7FF) << 52));
  return number;
}

enum { MOST_DIVISOR_BITS = 120 };

/* If n is inexact, it has 127 bits, and the divisor at most 64. */
static double divide(uint128 n, bool is_inexact, int exponent, uint128 divisor) {
  if (!n || divisor == 1)
    return n ? round_to_double(n, is_inexact, exponent) : 0;
  int shift = 127 - bit_length(n);
  uint128 quotient = (n << shift) / divisor, rest = (n << shift) - quotient * divisor;
  for (int more = MIN(127 - bit_length(divisor), 60); quotient >> 55 == 0; shift += more) {
    quotient = quotient << more | (rest << more) / divisor;
    rest = (rest << more) % divisor;
  }
  return round_to_double(quotient, is_inexact || rest, exponent - shift);
}

static double long_binary_to_double(struct value number, uint64_t divisor) {
  struct limbs room;
  number = value_in_limbs(number, &room);
  uint128 top = 0;
  bool is_negative = false, is_inexact = false;
  int exponent = (number.first_limb + (int)value_limbs(number)) * LIMB_BITS;
  for (size_t i = value_limbs(number); i--;) {
    uint64_t limb = magnitude(value_limb(number, i));
    int taken = top ? MIN(127 - bit_length(top), LIMB_BITS) : LIMB_BITS;
    is_negative |= value_limb(number, i) < 0;
    is_inexact |= limb << taken << (64 - LIMB_BITS) != 0;
    top = top << taken | limb >> (LIMB_BITS - taken);
    exponent -= taken;
  }
  double size = divide(top, is_inexact, exponent, divisor);
  return is_negative ? -size : size;
}

/* Long division, and the C library to round it. No tie between doubles has as many digits as this.
 * The text has no point, so the locale does not matter. */
static double long_decimal_to_double(struct value number, uint64_t divisor) {
  enum { MORE_DIGITS = 800 };
  struct digits digits;
  digits_of(&digits, number);
  char text[MOST_DIGITS + MORE_DIGITS + 16], *end = stpcpy(text, digits.is_negative ? "-0" : "0");
  uint128 rest = 0;
  int i = 0;
  for (; i < digits.count || (rest && i < MORE_DIGITS); i++) {
    rest = 10 * rest + (unsigned)(i < digits.count ? digits.text[i] - '0' : 0);
    *end++ = (char)('0' + rest / divisor);
    rest %= divisor;
  }
  snprintf(end, 16, "%de%d", rest != 0, digits.exponent + digits.count - i - 1);
  return strtod(text, NULL);
}

double value_to_double(struct value number, uint64_t divisor) {
  if (!value_radix(number))
    return value_form(number) == FORM_INFINITY         ? INFINITY
           : value_form(number) == FORM_MINUS_INFINITY ? -INFINITY
                                                       : NAN;
  if (value_form(number) == FORM_LONG_BINARY)
    return long_binary_to_double(number, divisor);
  uint128 whole_divisor = divisor;
  if (value_radix(number) == 10) {
    unsigned places = FORM_DECIMAL - value_form(number);
    uint128 fives = places <= MOST_POWER_OF_TEN ? powers_of_ten[places] >> places : 0;
    if (!fives || bit_length(fives) + bit_length(divisor) > MOST_DIVISOR_BITS)
      return long_decimal_to_double(number, divisor);
    whole_divisor *= fives;
  }
  int128 mantissa = value_mantissa(number);
  double size = divide(magnitude128(mantissa), false, value_exponent(number), whole_divisor);
  return mantissa < 0 ? -size : size;
}

double value_as_float(struct value value) {
  return value_is_int64(value, FORM_DECIMAL) ? double_of_ordered((int64_t)value_mantissa(value))
                                             : value_to_double(value, 1);
}

/* ---- Integers ----------------------------------------------------------------------------- */

static bool in_units(struct value number, int places, int128 *units) {
  if (value_form(number) == (unsigned)(FORM_DECIMAL - places)) {
    *units = value_mantissa(number);
    return true;
  }
  if (value_radix(number) != 10)
    return false;
  struct digits digits;
  digits_of(&digits, number);
  int zeros = digits.count ? digits.exponent + places : 0;
  if (zeros < 0 || digits.count + zeros > MOST_POWER_OF_TEN)
    return false;
  *units = 0;
  for (int i = 0; i < digits.count; i++)
    *units = 10 * *units + (digits.text[i] - '0');
  *units *= digits.is_negative ? -(int128)powers_of_ten[zeros] : (int128)powers_of_ten[zeros];
  return true;
}

bool value_to_integer(struct value value, struct column_type type, int128 *integer) {
  if (type.scale > MOST_POWER_OF_TEN || !in_units(value, type.scale, integer))
    return false;
  if (type.kind == KIND_DATE) {
    int64_t seconds = (int64_t)*integer;
    *integer = seconds / SECONDS_A_DAY;
    return seconds % SECONDS_A_DAY == 0 && *integer == (int32_t)*integer;
  }
  return type.kind == KIND_DECIMAL || (type.kind == KIND_UNSIGNED ? *integer == (uint64_t)*integer
                                                                  : *integer == (int64_t)*integer);
}

/* ---- Text --------------------------------------------------------------------------------- */

static char *write_zeros(char *out, int count) {
  return count > 0 ? (char *)memset(out, '0', (size_t)count) + count : out;
}

char *integer_text(char *out, int64_t integer) {
  *out = '-';
  out += integer < 0;
  uint64_t size = magnitude(integer);
  return size < 100000000 ? write_few_digits(out, size) : write_digits(out, size, 1);
}

char *decimal_text(char *out, struct value number, int power_of_ten) {
  if (LIKELY(value_is_int64(number, FORM_DECIMAL) && !power_of_ten))
    return integer_text(out, (int64_t)value_mantissa(number));
  if (value_radix(number) != 10)
    return double_text(out, value_to_double(number, 1));
  struct digits digits;
  digits_of(&digits, number);
  int exponent = digits.count ? digits.exponent + power_of_ten : 0, whole = digits.count + exponent;
  *out = '-';
  out += digits.is_negative;
  size_t before_point = (size_t)MAX(MIN(whole, digits.count), 0);
  out = write_zeros(mempcpy(out, digits.text, before_point), whole > 0 ? exponent : 1);
  if (exponent >= 0)
    return out;
  *out++ = '.';
  return mempcpy(write_zeros(out, -whole), digits.text + before_point,
                 (size_t)digits.count - before_point);
}

/* The shortest decimal between the midpoints to the doubles on either side. Within this range they
 * fit 128 bits, and printf() would take ten times as long. */
static struct value shortest_decimal(double size) {
  uint64_t bits = load64(&size), mantissa = bits << 12 >> 12 | UINT64_C(1) << 52;
  int exponent = (int)(bits >> 52) - 1075, shift = 2 - exponent;
  int places = 17 - ((exponent + 53) * 1233 >> 12);
  uint128 scale = powers_of_ten[places], middle = 4 * mantissa * scale;
  uint64_t below = (uint64_t)((middle - (bits << 12 ? 2 : 1) * scale) >> shift), unit = 1;
  uint64_t highest = (uint64_t)((middle + 2 * scale - 1) >> shift);
  for (; highest / 10 > below / 10; highest /= 10, below /= 10, unit *= 10)
    places--;
  uint64_t halves = (uint64_t)(middle >> (shift - 1)), nearest = (halves + unit) / (2 * unit);
  bool is_tie = (halves + unit) % (2 * unit) == 0 && middle << (129 - shift) == 0;
  nearest -= is_tie & nearest;
  return value_of_short(MAX(MIN(nearest, highest), below + 1), (unsigned)(FORM_DECIMAL - places));
}

char *double_text(char *out, double number) {
  if (!isfinite(number))
    return stpcpy(out, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
  *out = '-';
  out += signbit(number) != 0;
  double size = fabs(number);
  char *end = out;
  if (size >= 1e-4 && size < 1e15)
    end = decimal_text(out, shortest_decimal(size), 0);
  else
    for (int digits = isnormal(size) ? 15 : 1;
         end == out || (strtod(out, NULL) != size && digits <= 17); digits++)
      end = out + snprintf(out, 32, "%.*g", digits, size);
  *end = '\0';
  char *mark = out + strspn(out, "0123456789");
  if (*mark == ',') /* The program's locale. */
    *mark = '.';
  return *mark ? end : stpcpy(end, ".0");
}

/* The fraction has all the places of its column, so that the texts sort as the times do. */
static char *time_text(char *out, struct value value, struct column_type type) {
  int128 units;
  if (!in_units(value, type.scale, &units))
    return decimal_text(out, value, 0);
  int128 second = (int128)powers_of_ten[type.scale], fraction = (units % second + second) % second;
  time_t seconds = (time_t)((units - fraction) / second);
  struct tm time;
  if (!gmtime_r(&seconds, &time))
    return decimal_text(out, value, 0);
  if (type.kind != KIND_TIME)
    out += snprintf(out, 48, "%04ld-%02d-%02d%s", time.tm_year + 1900L, time.tm_mon + 1,
                    time.tm_mday, type.kind == KIND_DATE ? "" : "T");
  if (type.kind != KIND_DATE)
    out += snprintf(out, 48, "%02d:%02d:%02d", time.tm_hour, time.tm_min, time.tm_sec);
  if (type.scale)
    out = write_digits(stpcpy(out, "."), (uint64_t)fraction, type.scale);
  return type.kind == KIND_INSTANT ? stpcpy(out, "Z") : out;
}

static char *uuid_text(char *out, struct value uuid) {
  for (size_t i = 0; i < MIN(uuid.size, 16U); i++) {
    *out = '-';
    out += i >= 4 && i <= 10 && i % 2 == 0;
    *out++ = "0123456789abcdef"[uuid.bytes[i] >> 4];
    *out++ = "0123456789abcdef"[uuid.bytes[i] & 0xF];
  }
  return out;
}

char *value_text(char *out, struct value value, struct column_type type) {
  if (value_form(value) == FORM_BYTES)
    return uuid_text(out, value);
  if (type.kind == KIND_BOOL)
    return stpcpy(out, value_mantissa(value) ? "true" : "false");
  if (type.kind == KIND_FLOAT)
    return double_text(out, value_as_float(value));
  bool is_time = type.kind >= KIND_DATE && type.kind <= KIND_TIME;
  return is_time ? time_text(out, value, type) : decimal_text(out, value, 0);
}
