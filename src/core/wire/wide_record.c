#include "core/wire/wide_record.h"

#include "core/wire/record.h"
#include "core/wire/sketch.h"

#include <stdlib.h>

enum { HEAD_SIZE_MASK = 0xF, HEAD_HAS_FORM = 0x10, MOST_WORD_SIZE = 1 + sizeof(struct value) };

size_t wide_record_size_bound(size_t key_size, const struct schema *schema, const int64_t *words) {
  size_t size = 3 + key_size + schema->words * (size_t)MOST_WORD_SIZE;
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++]))
    if (schema->ops[i] != ASK_OP_COUNT && value_has_bytes(*(const struct value *)words))
      size += PACKING_EXCESS + ((const struct value *)words)->size;
  return size;
}

static inline uint8_t *write_value(uint8_t *head, struct value value) {
  bool has_form = value_form(value) != FORM_DECIMAL;
  uint8_t *out = head + 1 + 2 * has_form;
  store16(head + 1, (uint16_t)value_form(value));
  if (UNLIKELY(value_has_bytes(value))) {
    *head = HEAD_HAS_FORM;
    store16(out, value.size);
    store16(out + 2, (uint16_t)value.first_limb);
    return mempcpy(out + 4, value.bytes, value.size);
  }
  uint128 encoded = zigzag(value_mantissa(value));
  *head = (uint8_t)(significant_bytes(encoded) | has_form * HEAD_HAS_FORM);
  store128(out, encoded);
  return out + significant_bytes(encoded);
}

uint8_t *wide_record_write(uint8_t *out, struct long_key key, const struct schema *schema,
                           const int64_t *words) {
  *out = (uint8_t)MIN(key.size, TAG_LONG_KEY);
  out = record_write_key(out, key);
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++]))
    if (UNLIKELY(op_is_sketch(schema->ops[i])))
      out = sketch_write(out, *(const struct value *)words);
    else
      out = write_value(out, schema->ops[i] == ASK_OP_COUNT ? value_of_integer(*words)
                                                            : *(const struct value *)words);
  return out;
}

static bool has_valid_limbs(struct value value) {
  uint64_t bound = value_radix(value) == 10 ? DECIMAL_LIMB : BINARY_LIMB;
  for (size_t i = 0; i < value_limbs(value); i++)
    if (magnitude(value_limb(value, i)) >= bound)
      return false;
  return value.size % sizeof(int64_t) == 0 && value.first_limb >= LOWEST_LIMB &&
         value.first_limb + (int)value_limbs(value) <= LOWEST_LIMB + MOST_LIMBS;
}

/* For all but short numbers. `in` is past the form. */
static const uint8_t *read_other(const uint8_t *in, const uint8_t *end, unsigned form,
                                 struct value *value) {
  *value = value_of_form(form);
  if (!value_is_long(*value) && form != FORM_BYTES)
    return form < FORM_BYTES ? in : NULL;
  value->size = load16(in);
  value->first_limb = (int16_t)load16(in + 2);
  value->bytes = (uint8_t *)in + 4;
  bool is_valid = value->size <= MIN(end - value->bytes, MOST_VALUE_BYTES) &&
                  (form == FORM_BYTES || has_valid_limbs(*value));
  return is_valid ? value->bytes + value->size : NULL;
}

static inline const uint8_t *read_value(const uint8_t *in, const uint8_t *end,
                                        struct value *value) {
  bool has_form = *in & HEAD_HAS_FORM;
  unsigned size = *in & HEAD_SIZE_MASK, form = has_form ? load16(in + 1) : FORM_DECIMAL;
  in += 1 + 2 * has_form;
  if (abs((int)form - FORM_DECIMAL) > MOST_DECIMAL_EXPONENT &&
      abs((int)form - FORM_BINARY) > MOST_BINARY_EXPONENT)
    return read_other(in, end, form, value);
  *value = value_of_short(unzigzag(load_low_bytes(in, size)), form);
  return in + size;
}

const uint8_t *wide_record_read(const uint8_t *in, const uint8_t *end, struct long_key *key,
                                const struct schema *schema, int64_t *words) {
  *key = record_read_key(in);
  if (key->size >= end - key->bytes)
    return NULL;
  in = key->bytes + key->size;
  for (size_t i = 0; i < schema->words; words += wide_word_size(schema->ops[i++])) {
    struct value value;
    if (UNLIKELY(op_is_sketch(schema->ops[i]))) {
      if (!(in = sketch_read(in, end, schema->ops[i], (struct value *)words)))
        return NULL;
      continue;
    }
    if (!(in = read_value(in, end, &value)) || in > end)
      return NULL;
    if (schema->ops[i] != ASK_OP_COUNT)
      *(struct value *)words = value;
    else if (value_is_int64(value, FORM_DECIMAL))
      *words = (int64_t)value_mantissa(value);
    else
      return NULL;
  }
  return in;
}
