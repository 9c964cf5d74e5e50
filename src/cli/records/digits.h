/* Up to eight decimal digits in one little-endian word, read with no branch on their count. */
#ifndef ASK_CLI_RECORDS_DIGITS_H
#define ASK_CLI_RECORDS_DIGITS_H

#include <ask/table.h>
#include <endian.h>
#include <string.h>

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* Keeps the first `bits` of the text, 8 to 64, as eight digits with leading zeros. */
static inline uint64_t align_digits(uint64_t text, uint64_t bits) {
  return (text ^ EACH_BYTE * '0') << (-bits & 63);
}

/* Not zero if any byte is above 9. */
static inline uint64_t find_non_digits(uint64_t digits) {
  return ((digits + EACH_BYTE * (0x80 - 10)) | digits) & EACH_BYTE * 0x80;
}

/* Neighbours merge into numbers of two digits, of four, and of eight. */
static inline uint64_t merge_digits(uint64_t digits) {
  digits = (digits * 10 + (digits >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
  digits = (digits * 100 + (digits >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
  return (digits & UINT32_MAX) * 10000 + (digits >> 32);
}

static inline uint64_t load_text(const uint8_t *text) {
  uint64_t word;
  memcpy(&word, text, sizeof word);
  return le64toh(word);
}

/* Reads an optional minus and one to eight digits. Both of these read past the text. */
static inline bool parse_short_integer(const uint8_t *text, size_t size, int64_t *value) {
  uint64_t negative = text[0] == '-';
  size -= negative;
  uint64_t digits = align_digits(load_text(text + negative), 8 * size);
  *value = (int64_t)((merge_digits(digits) ^ -negative) + negative);
  return size - 1 < 8 && !find_non_digits(digits);
}

/* As that, with up to eight more digits after the mark. It gives what number_read() would, but that
 * it keeps zeros at the end. */
static inline bool parse_short_decimal(const uint8_t *text, size_t size, uint8_t mark,
                                       ask_number *number) {
  static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  uint64_t negative = text[0] == '-', first = load_text(text + negative);
  uint64_t others = find_non_digits(first ^ EACH_BYTE * '0');
  size_t whole = others ? (size_t)__builtin_ctzll(others) / 8 : 8, places = 0;
  size -= negative;
  if (!whole || whole > size)
    return false;
  uint64_t mantissa = merge_digits(align_digits(first, 8 * whole));
  if (whole < size) {
    places = size - whole - 1;
    uint64_t fraction = align_digits(load_text(text + negative + whole + 1), 8 * places);
    if (text[negative + whole] != mark || places - 1 >= 8 || find_non_digits(fraction))
      return false;
    mantissa = mantissa * scales[places] + merge_digits(fraction);
  }
  mantissa = (mantissa ^ -negative) + negative;
  *number = (ask_number){mantissa, (int64_t)mantissa >> 63, .exponent = -(int32_t)places};
  return true;
}

#endif
