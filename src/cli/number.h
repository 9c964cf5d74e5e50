/* Exact decimal numbers, held as counts of 10^-decimals. */
#ifndef ASK_CLI_NUMBER_H
#define ASK_CLI_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct number_style {
  unsigned decimals;
  bool decimal_comma;
};

enum number_result {
  NUMBER_OK,
  NUMBER_EMPTY,
  NUMBER_MALFORMED,
  NUMBER_SEPARATORS, /* Digits in groups, or the other decimal mark. */
  NUMBER_TOO_PRECISE,
  NUMBER_TOO_LARGE
};

/* Allows spaces around the number and a sign. Never rounds. */
enum number_result number_parse(const uint8_t *text, size_t size, struct number_style style,
                                int64_t *value);

#define NUMBER_ROOM 24

/* Returns the end of the text, which has no NUL. out must have NUMBER_ROOM bytes. */
char *number_format(char *out, int64_t value, struct number_style style);

#endif
