/* In a task with windows, each key begins with the number of its window. So combiners and leaves
 * need not know of windows. Times here count milliseconds since 1970. */
#ifndef ASK_WIRE_WINDOW_KEY_H
#define ASK_WIRE_WINDOW_KEY_H

#include "core/wire/record.h"

#include <ask/window.h>

/* Earlier and later than any time, with room to add a duration. */
#define DAWN (INT64_MIN / 4)
#define DUSK (INT64_MAX / 4)
#define LONGEST_WINDOW INT64_C(0xFFFFFFFF)

/* Clocks that differ by more than this, beyond a window and its lateness, are not waited for. */
enum { MOST_CLOCK_SKEW = 60000 };

static inline int64_t window_number(int64_t time, int64_t length) {
  return time / length - (time % length < 0);
}

/* A byte of size, and the number in zigzag. It writes up to 9 bytes, and returns the end. */
static inline uint8_t *window_key_write(uint8_t *out, int64_t number) {
  uint64_t encoded = (uint64_t)zigzag(number);
  *out = (uint8_t)significant_bytes(encoded);
  store64(out + 1, encoded);
  return out + 1 + *out;
}

/* Takes the number off a key, of which it reads 9 bytes. Returns false if it has none. */
static inline bool window_key_read(struct long_key *key, int64_t *number) {
  uint32_t size = *key->bytes;
  if (size >= MIN(key->size, ASK_WINDOW_KEY_SIZE))
    return false;
  *number = (int64_t)unzigzag(load64(key->bytes + 1) & ((UINT64_C(1) << 8 * size) - 1));
  *key = (struct long_key){key->bytes + 1 + size, key->size - 1 - size};
  return true;
}

#endif
