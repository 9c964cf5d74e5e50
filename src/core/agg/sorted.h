/* Searching a value whose bytes are rising integers of 4 or 8 bytes. No branch depends on them. */
#ifndef ASK_AGG_SORTED_H
#define ASK_AGG_SORTED_H

#include "core/wire/value.h"

enum { SEARCHES_AT_ONCE = 16 };

SPECIALISED uint64_t sorted_at(const uint8_t *bytes, size_t i, size_t width) {
  return width == sizeof(uint32_t) ? load32(bytes + i * width) : load64(bytes + i * width);
}

/* The place of the first that is no less than `sought`. */
SPECIALISED size_t sorted_place(const struct value *value, uint64_t sought, size_t width) {
  size_t at = 0, left = value->size / width;
  for (; left > 1; left -= left / 2)
    at = sorted_at(value->bytes, at + left / 2, width) < sought ? at + left / 2 : at;
  return at + (left && sorted_at(value->bytes, at, width) < sought);
}

/* For each of several values, the place of the last that is no more than `sought`, or else 0. The
 * searches take turns, so that their cache misses overlap. */
SPECIALISED void sorted_look_ahead(size_t *places, struct value *const *values,
                                   const uint64_t *sought, size_t count, size_t width) {
  size_t lefts[SEARCHES_AT_ONCE], most = 0;
  const uint8_t *bytes[SEARCHES_AT_ONCE];
  for (size_t i = 0; i < count; i++) {
    places[i] = 0;
    lefts[i] = values[i]->size / width;
    bytes[i] = lefts[i] ? values[i]->bytes : (const uint8_t *)sought;
    most = MAX(most, lefts[i]);
  }
  for (; most > 1; most -= most / 2) {
    for (size_t i = 0; i < count; i++) {
      size_t half = lefts[i] / 2, at = places[i];
      lefts[i] -= half;
      places[i] = at + (half & -(size_t)(sorted_at(bytes[i], at + half, width) <= sought[i]));
    }
  }
}

#endif
