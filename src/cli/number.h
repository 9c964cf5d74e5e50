/* Numbers in text, read as the decimals that they spell. Nothing is rounded. */
#ifndef ASK_CLI_NUMBER_H
#define ASK_CLI_NUMBER_H

#include <ask/table.h>

#define MAX_DIGITS 38

struct number_style {
  unsigned decimals; /* The most places that a number may have, or 0 for any. */
  bool decimal_comma;
  bool has_thousands;   /* The other mark separates thousands, so 1,234 is not ambiguous. */
  bool doubts_the_mark; /* 1.234 is ambiguous too. */
};

enum number_result {
  NUMBER_OK,
  NUMBER_EMPTY,
  NUMBER_MALFORMED,
  NUMBER_SEPARATORS, /* Digits in odd groups, or the other decimal mark. */
  NUMBER_AMBIGUOUS,  /* A decimal, or thousands. */
  NUMBER_TOO_PRECISE,
  NUMBER_TOO_LONG,
  NUMBER_OUT_OF_RANGE
};

/* Allows spaces around it, a sign or an accountant's brackets, groups of three digits, an exponent,
 * NaN and infinity. A whole number that fits int64 has the exponent 0. */
enum number_result number_read(const uint8_t *text, size_t size, struct number_style style,
                               ask_number *number);

/* Multiplies it by 10^places. Returns false if its exponent would pass the limit. */
bool number_shift(ask_number *number, unsigned places);

static inline bool number_is_int64(const ask_number *number) {
  return !number->kind && !number->exponent && number->high == (int64_t)number->low >> 63;
}

#endif
