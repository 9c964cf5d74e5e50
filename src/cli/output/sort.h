#ifndef ASK_CLI_OUTPUT_SORT_H
#define ASK_CLI_OUTPUT_SORT_H

#include <stdint.h>
#include <string.h>

/* A row of the result: the bytes that it is sorted by, then its line. Followed by 8 readable bytes.
 */
struct __attribute__((packed)) item {
  uint32_t key_size, line_size;
  uint8_t key[];
};
#define ITEM_SLACK 8

static inline size_t item_size(const struct item *item) {
  return sizeof *item + item->key_size + item->line_size;
}

struct entry {
  uint64_t prefix; /* Scratch space of the sort. */
  const struct item *item;
};

/* As memcmp() does, with a key before its extensions. */
static inline int compare_keys(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size) {
  int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
  return order ? order : (a_size > b_size) - (a_size < b_size);
}

/* Sorts in place, in that order. */
void sort_entries(struct entry *entries, size_t count, unsigned threads);

#endif
