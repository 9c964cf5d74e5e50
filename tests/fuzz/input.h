/* Reads a fuzzer's input as a series of choices. Past its end, every byte is 0. */
#ifndef ASK_TESTS_FUZZ_INPUT_H
#define ASK_TESTS_FUZZ_INPUT_H

#include "core/base/base.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
  ((condition)                                                                                     \
       ? (void)0                                                                                   \
       : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

struct input {
  const uint8_t *at;
  size_t left;
};

static inline void take_bytes(struct input *input, void *out, size_t size) {
  size_t known = MIN(size, input->left);
  memcpy(out, input->at, known);
  memset((uint8_t *)out + known, 0, size - known);
  input->at += known;
  input->left -= known;
}

static inline uint64_t take_number(struct input *input, size_t bytes) {
  uint64_t number = 0;
  take_bytes(input, &number, bytes);
  return number;
}

static inline uint8_t take_byte(struct input *input) {
  return (uint8_t)take_number(input, 1);
}

static inline size_t take_below(struct input *input, size_t bound) {
  size_t number = take_number(input, bound <= 256 ? 1 : 2);
  return bound ? number % bound : 0;
}

/* True for one byte in sixteen, and not for 0. */
static inline bool take_rare(struct input *input) {
  return take_byte(input) % 16 == 15;
}

#define TAKE_FROM(input, array) (array)[take_below(input, COUNT_OF(array))]

/* Overwrites up to three short runs of the bytes. */
static inline void take_patches(struct input *input, uint8_t *bytes, size_t size) {
  for (size_t patches = take_below(input, 4); patches && size; patches--) {
    size_t at = take_below(input, size), length = 1 + take_below(input, 8);
    take_bytes(input, bytes + at, MIN(length, size - at));
  }
}

#endif
