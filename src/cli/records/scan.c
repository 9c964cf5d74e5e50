#include "cli/records/scan.h"

#include "cli/records/scan_x86.h"

#include <string.h>

static size_t count_byte(const uint8_t *data, size_t size, uint8_t byte) {
  size_t count = 0;
  for (size_t i = 0; i < size; i++)
    count += data[i] == byte;
  return count;
}

/* These two store at every byte and advance only on a find, since a branch would be mispredicted
 * once a word. */
static size_t split_words(const uint8_t *data, uint32_t from, uint32_t to, uint32_t *offsets,
                          uint32_t *lengths) {
  size_t starts = 0, ends = 0;
  bool was_word = false;
  for (uint32_t at = from; at < to; at++) {
    bool is_word = !is_whitespace(data[at]);
    offsets[starts] = lengths[ends] = at;
    starts += is_word > was_word;
    ends += is_word < was_word;
    was_word = is_word;
  }
  lengths[ends] = to;
  for (size_t i = 0; i < starts; i++)
    lengths[i] -= offsets[i];
  return starts;
}

static size_t find_separators(const uint8_t *data, uint32_t from, uint32_t to, uint8_t one,
                              uint8_t other, uint32_t *positions) {
  size_t count = 0;
  for (uint32_t at = from; at < to; at++) {
    positions[count] = at;
    count += (data[at] == one) | (data[at] == other) | (data[at] == '\n');
  }
  return count;
}

const struct scanner scanner_portable = {"portable", count_byte, split_words, find_separators,
                                         NULL};

const struct scanner *scanner_find(const char *name) {
#ifdef __x86_64__
  bool has_bmi = __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (strcmp(name, scanner_avx512.name) == 0)
    return has_bmi && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2")
               ? &scanner_avx512
               : NULL;
  if (strcmp(name, scanner_avx2.name) == 0)
    return has_bmi && __builtin_cpu_supports("avx2") ? &scanner_avx2 : NULL;
#endif
  return strcmp(name, scanner_portable.name) == 0 ? &scanner_portable : NULL;
}
