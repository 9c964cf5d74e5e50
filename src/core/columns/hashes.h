/* The hashes that a distinct count is made of. Equal values have equal ones, in whatever width,
 * scale or unit they come. They are part of the protocol and of the state file: XXH3 of a string's
 * bytes, or of a number's mantissa (16) and power of ten (8), which are little-endian. */
#ifndef ASK_COLUMNS_HASHES_H
#define ASK_COLUMNS_HASHES_H

#include "core/columns/vector.h"

#define MOST_HASHED_BYTES ((size_t)INT32_MAX - 1)

/* Returns false if a string is too long. It leaves doubles ordered. */
bool hashes_of_vector(uint64_t *hashes, struct vector *vector);

#endif
