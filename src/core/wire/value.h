/* A word of a wide tuple: null, an exact number, bytes, or a sketch. A short number is a mantissa
 * of 112 bits times a power of 10 or of 2. The others lie elsewhere. */
#ifndef ASK_WIRE_VALUE_H
#define ASK_WIRE_VALUE_H

#include "core/base/base.h"

enum {
  /* The order of these is that of their values. */
  FORM_NULL,
  FORM_MINUS_INFINITY,
  FORM_LONG_DECIMAL,
  FORM_LONG_BINARY,
  FORM_INFINITY,
  FORM_NAN,
  FORM_BYTES,
  /* The sketches of wire/sketch.h. */
  FORM_TALLIES,
  FORM_PACKED_TALLIES,
  FORM_MARKS,
  FORM_REGISTERS,
  /* A short number's form is one of these plus its exponent. */
  FORM_DECIMAL = 0x1000,
  FORM_BINARY = 0x2000,
  FORM_BITS = 16,

  MOST_DECIMAL_EXPONENT = 400,
  MOST_BINARY_EXPONENT = 1200,
  MOST_VALUE_BYTES = 32768,
  /* Limb n of a long number is an int64 that counts units of 10^(18n) or 2^(60n). Limbs have signs
   * of their own, so that a carry seldom goes far. */
  LOWEST_LIMB = -24,
  MOST_LIMBS = 52,
};

#define DECIMAL_LIMB INT64_C(1000000000000000000)
#define BINARY_LIMB (INT64_C(1) << 60)

/* All zero is null. Read as an integer of 128 bits, a short number is its mantissa above its form.
 */
struct __attribute__((may_alias)) value {
  union {
    struct {
      uint64_t low;
      int64_t high;
    };
    struct {
      uint16_t form, size;
      uint16_t capacity; /* 0 where the bytes are borrowed. */
      int16_t first_limb;
      uint8_t *bytes;
    };
  };
};

static inline unsigned value_form(struct value value) {
  return (uint16_t)value.low;
}

static inline bool value_is_short(struct value value) {
  return value_form(value) > FORM_REGISTERS;
}

static inline bool value_is_long(struct value value) {
  return value_form(value) == FORM_LONG_DECIMAL || value_form(value) == FORM_LONG_BINARY;
}

static inline bool value_has_bytes(struct value value) {
  return value_is_long(value) || (value_form(value) >= FORM_BYTES && !value_is_short(value));
}

/* 10 or 2, or 0 for what is no finite number. */
static inline unsigned value_radix(struct value value) {
  if (value_is_short(value))
    return value_form(value) < (FORM_DECIMAL + FORM_BINARY) / 2 ? 10 : 2;
  return value_form(value) == FORM_LONG_DECIMAL  ? 10
         : value_form(value) == FORM_LONG_BINARY ? 2
                                                 : 0;
}

static inline int128 value_bits(struct value value) {
  return (int128)((uint128)(uint64_t)value.high << 64 | value.low);
}

static inline struct value value_of_bits(uint128 bits) {
  return (struct value){.low = (uint64_t)bits, .high = (int64_t)(bits >> 64)};
}

/* These two are for a short number. */
static inline int128 value_mantissa(struct value value) {
  return value_bits(value) >> FORM_BITS;
}

static inline int value_exponent(struct value value) {
  return (int)value_form(value) - (value_radix(value) == 10 ? FORM_DECIMAL : FORM_BINARY);
}

static inline bool mantissa_is_short(int128 mantissa) {
  return (int128)((uint128)mantissa << FORM_BITS) >> FORM_BITS == mantissa;
}

static inline struct value value_of_short(int128 mantissa, unsigned form) {
  return value_of_bits((uint128)mantissa << FORM_BITS | form);
}

static inline struct value value_of_integer(int64_t integer) {
  return value_of_short(integer, FORM_DECIMAL);
}

static inline struct value value_of_form(unsigned form) {
  return (struct value){.low = form};
}

static inline struct value value_of_bytes(const void *bytes, size_t size) {
  return (struct value){.form = FORM_BYTES, .size = (uint16_t)size, .bytes = (uint8_t *)bytes};
}

/* Whether it is a short number of this form, whose mantissa fits int64. */
static inline bool value_is_int64(struct value value, unsigned form) {
  return value_form(value) == form && value_mantissa(value) == (int64_t)value_mantissa(value);
}

static inline size_t value_limbs(struct value value) {
  return value.size / sizeof(int64_t);
}

/* `i` counts from the first limb that it has. */
static inline int64_t value_limb(struct value value, size_t i) {
  return (int64_t)load64(value.bytes + i * sizeof(int64_t));
}

#endif
