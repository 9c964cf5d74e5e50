#include "core/agg/parts.h"

#include "core/agg/wide.h"

size_t parts_split(struct short_tuple parts[MOST_PARTS], struct long_key key, const int64_t *words,
                   const struct schema *schema) {
  uint8_t bytes[SHORT_KEY_SIZE];
  if (key.size >= sizeof bytes || !schema_fits_cells(schema))
    return 0;
  memcpy(bytes, key.bytes, key.size);
  size_t count = 0;
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++])) {
    if (!*words) /* A null, or a count of none. */
      continue;
    struct value value = word_as_value(words, schema->ops[i], true);
    unsigned places = FORM_DECIMAL - value_form(value);
    bytes[key.size] = (uint8_t)(i * PART_PLACES + places);
    if (places >= PART_PLACES || !value_is_int64(value, value_form(value)) ||
        !short_key_from(&parts[count].key, bytes, key.size + 1))
      return 0;
    parts[count++].value = (int64_t)value_mantissa(value);
  }
  return count;
}

bool part_widen(const struct short_tuple *part, const struct schema *schema, struct short_key *key,
                int64_t words[2 * MOST_PARTS]) {
  const uint8_t *bytes = (const uint8_t *)&part->key;
  size_t size = short_key_size(part->key);
  if (!size || !schema_fits_cells(schema))
    return false;
  unsigned word = bytes[size - 1] / PART_PLACES, places = bytes[size - 1] % PART_PLACES;
  if (word >= schema->words || (places && schema->ops[word] == ASK_OP_COUNT))
    return false;
  memset(words, 0, sizeof(int64_t[2 * MOST_PARTS]));
  for (size_t i = 0; i < word; i++)
    words += wide_word_size(schema->ops[i]);
  if (schema->ops[word] == ASK_OP_COUNT)
    *words = part->value;
  else
    *(struct value *)words = value_of_short(part->value, FORM_DECIMAL - places);
  return short_key_from(key, bytes, size - 1);
}
