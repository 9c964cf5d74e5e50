/* From exact values to what a result holds: doubles, integers and text. */
#ifndef ASK_COLUMNS_CONVERT_H
#define ASK_COLUMNS_CONVERT_H

#include "core/agg/number.h"
#include "core/wire/column_type.h"

/* The double nearest to number / divisor, with ties to even. It uses only integers, so the
 * processor's rounding mode does not matter. */
double value_to_double(struct value number, uint64_t divisor);

/* The integer that stands for the value in a column of this type, if there is one. */
bool value_to_integer(struct value value, struct column_type type, int128 *integer);

/* For the text of anything but bytes. */
enum { VALUE_TEXT_ROOM = 1280 };

/* These return the end of the text, which has no NUL. A decimal has as many places as it needs. */
char *integer_text(char *out, int64_t integer);
char *decimal_text(char *out, struct value number, int power_of_ten);
/* With few digits, but enough to be read back as the same double. */
char *double_text(char *out, double number);
/* For a value that is not null, and no string. Times are in ISO 8601, and durations in seconds. */
char *value_text(char *out, struct value value, struct column_type type);

/* A column of floats has sums, which are binary, and others, which are ordered integers. */
double value_as_float(struct value value);

#endif
