/* Between f32 and the 16-bit floats, rounding to the nearest even. No branches, so that loops over
 * them become vector code. */
#ifndef ASK_GROUP_POOL_HALF_H
#define ASK_GROUP_POOL_HALF_H

#include "core/base/base.h"

#define F32_INFINITY 0x7F800000U

static inline float float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t bits_of_float(float value) {
  return load32(&value);
}

static inline uint32_t pick(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -(uint32_t)condition);
}

static inline float widen_bf16(uint16_t half) {
  return float_of_bits((uint32_t)half << 16);
}

static inline uint16_t narrow_bf16(float value) {
  uint32_t bits = bits_of_float(value);
  bool is_nan = (bits & INT32_MAX) > F32_INFINITY;
  return (uint16_t)(pick(is_nan, bits | 1U << 22, bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float widen_f16(uint16_t half) {
  int32_t size = half & 0x7FFF;
  uint32_t normal = ((uint32_t)size << 13) + ((127 - 15) << 23);
  uint32_t bits = pick(size < 0x400, bits_of_float((float)size * 0x1p-24F), normal);
  return float_of_bits(bits | pick(size >= 0x7C00, F32_INFINITY, 0) | (half & 0x8000U) << 16);
}

static inline uint16_t narrow_f16(float value) {
  uint32_t bits = bits_of_float(value), size = bits & INT32_MAX;
  /* Beside 0.5, a float's last place is the smallest f16, so the addition does the rounding. */
  uint32_t small = bits_of_float(float_of_bits(size) + 0.5F) - bits_of_float(0.5F);
  uint32_t normal = (size - ((127 - 15) << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  uint32_t half = pick(size < bits_of_float(0x1p-14F), small, normal);
  half = pick(size >= bits_of_float(0x1p16F), 0x7C00, half);
  return (uint16_t)(pick(size > F32_INFINITY, 0x7E00, half) | (bits >> 16 & 0x8000));
}

#endif
