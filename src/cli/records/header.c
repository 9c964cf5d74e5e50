#include "cli/records/header.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void headings_free(struct headings *headings) {
  for (size_t i = 0; i < MAX_READ_COLUMNS; i++)
    free(headings->of[i]);
}

/* FNV-1a. */
static uint64_t hash_of(struct field field) {
  uint64_t hash = 0xCBF29CE484222325;
  for (size_t i = 0; i < field.size; i++)
    hash = (hash ^ (uint64_t)tolower(field.bytes[i])) * 0x100000001B3;
  /* Without this, sums of hashes would agree for texts that differ only at their ends. */
  return field.size ? (hash ^ hash >> 32) * hash : 0;
}

static uint64_t sum_over(const struct row *row, uint64_t (*measure)(struct field)) {
  uint64_t sum = 0;
  for (size_t i = 0; i < row->count; i++)
    sum += measure(row->fields[i]);
  return sum;
}

void header_remember(struct header *header, const struct row *row) {
  *header = (struct header){.count = row->count,
                            .filled_count = row_filled_count(row),
                            .all = {sum_over(row, header_outline), sum_over(row, hash_of)}};
  for (size_t i = 0; i < 2 && i < row->count; i++)
    header->leading[i] =
        (struct fingerprint){header_outline(row->fields[i]), hash_of(row->fields[i])};
}

void header_choose(struct header *header, struct field heading) {
  heading = field_trim(heading);
  header->chosen_hash = 31 * header->chosen_hash + hash_of(heading);
  size_t used = strlen(header->chosen);
  snprintf(header->chosen + used, sizeof header->chosen - used, "%s%.*s", used ? ", " : "",
           (int)heading.size, (const char *)heading.bytes);
}

bool header_is_repeated(const struct header *header, const struct row *row) {
  /* A list of words may well hold its one heading in another case. */
  if (header->count == 1 &&
      (row->fields[0].size != strlen(header->chosen) ||
       memcmp(row->fields[0].bytes, header->chosen, row->fields[0].size) != 0))
    return false;
  return header->count && sum_over(row, header_outline) == header->all.outline &&
         sum_over(row, hash_of) == header->all.hash;
}

bool header_is_among(const struct header *header, const uint8_t *keys, const uint32_t *offsets,
                     const uint32_t *lengths, size_t count) {
  const struct fingerprint *leading = header->leading;
  for (size_t i = 0; i < count; i++) {
    struct field key = {keys + offsets[i], lengths[i]};
    uint64_t outline = header_outline(key);
    if ((outline == leading[0].outline && hash_of(key) == leading[0].hash) ||
        (outline == leading[1].outline && hash_of(key) == leading[1].hash))
      return true;
  }
  return false;
}

bool header_check_same(const struct header *header, const struct header *first,
                       const char *first_file, struct failure *failure) {
  return header->chosen_hash == first->chosen_hash ||
         FAIL(failure,
              "the columns to read are headed \"%s\" here, but \"%s\" in %s; choose them by name "
              "with --key and --value, or by place with --skip 1 in place of --header",
              excerpt(header->chosen, strlen(header->chosen)).text,
              excerpt(first->chosen, strlen(first->chosen)).text, first_file);
}
