/* Up to eight decimal digits in one little-endian word, read with no branch on their count. */
#ifndef ASK_CLI_INPUT_DIGITS_H
#define ASK_CLI_INPUT_DIGITS_H

#include <stdint.h>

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

#endif
