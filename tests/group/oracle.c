#include "group/oracle.h"

#include <math.h>
#include <string.h>

static int fraction_bits(ask_type type) {
  return type == ASK_TYPE_F16 ? 10 : 7;
}

/* Reads infinity as the next power of two. */
static double size_of_half(unsigned bits, ask_type type) {
  int places = fraction_bits(type), exponent = (int)(bits >> places),
      bias = (1 << (14 - places)) - 1;
  unsigned fraction = bits % (1U << places) + (exponent ? 1U << places : 0);
  return ldexp(fraction, (exponent ? exponent : 1) - bias - places);
}

static unsigned infinity_of(ask_type type) {
  return 0x8000 - (1U << fraction_bits(type));
}

double half_to_double(uint16_t half, ask_type type) {
  unsigned bits = half & 0x7FFF, infinity = infinity_of(type);
  double size = bits > infinity ? NAN : bits == infinity ? INFINITY : size_of_half(bits, type);
  return half >> 15 ? -size : size;
}

uint16_t half_of_double(double value, ask_type type) {
  if (isnan(value))
    return 0x7FFF;
  unsigned low = 0, high = infinity_of(type);
  while (high - low > 1)
    *(size_of_half((low + high) / 2, type) <= fabs(value) ? &low : &high) = (low + high) / 2;
  double middle = (size_of_half(low, type) + size_of_half(high, type)) / 2;
  bool is_low = fabs(value) < middle || (fabs(value) == middle && low % 2 == 0);
  return (uint16_t)((is_low ? low : high) | (signbit(value) ? 0x8000 : 0));
}

void put_float(void *element, ask_type type, double value) {
  if (type == ASK_TYPE_F64)
    memcpy(element, &value, 8);
  else if (type == ASK_TYPE_F32)
    memcpy(element, &(float){(float)value}, 4);
  else
    memcpy(element, &(uint16_t){half_of_double(value, type)}, 2);
}

double get_float(const void *element, ask_type type) {
  union {
    double wide;
    float single;
    uint16_t half;
  } value;
  memcpy(&value, element, ask_type_size(type));
  return type == ASK_TYPE_F64   ? value.wide
         : type == ASK_TYPE_F32 ? value.single
                                : half_to_double(value.half, type);
}

void element_draw(void *element, ask_type type, struct random *random) {
  static const double usual[] = {1, -1, 2, 0.5, -3, 0.25, 1.5, -4},
                      rare[] = {0, NAN, INFINITY, -INFINITY, 1024};
  uint64_t word = random_word(random);
  if (type >= ASK_TYPE_F16)
    put_float(element, type, word % 32 ? RANDOM_FROM(random, usual) : RANDOM_FROM(random, rare));
  else
    memcpy(element, &word, ask_type_size(type));
}

void element_draw_small(void *element, ask_type type, uint32_t ranks, struct random *random) {
  size_t size = ask_type_size(type);
  uint64_t largest = (UINT64_MAX >> (64 - 8 * size + type % 2)) / ranks;
  uint64_t word = random_word(random) % (largest + (largest < UINT64_MAX));
  word = type % 2 && random_percent(random, 50) ? -word : word;
  memcpy(element, &word, size);
}

static bool float_is_right(const void *result, const void *const *elements, size_t count,
                           uint32_t ranks, ask_type type, ask_reduction reduction) {
  long double total = get_float(elements[0], type);
  for (size_t i = 1; i < count; i++) {
    long double next = get_float(elements[i], type);
    total = isnan(total) || isnan(next)       ? NAN
            : reduction == ASK_REDUCE_PRODUCT ? total * next
            : reduction == ASK_REDUCE_MIN     ? fminl(total, next)
            : reduction == ASK_REDUCE_MAX     ? fmaxl(total, next)
                                              : total + next;
  }
  double scale = fabsl(total) > 0x1p1000 ? 1024 : 1;
  if (reduction == ASK_REDUCE_AVERAGE)
    total = type == ASK_TYPE_F64 ? (double)(total / scale) / ranks * scale : (float)(total / ranks);
  uint64_t rounded;
  put_float(&rounded, type, (double)total);
  return isnan(total) ? isnan(get_float(result, type))
                      : get_float(result, type) == get_float(&rounded, type);
}

static __int128 get_integer(const void *element, ask_type type) {
  uint64_t word = 0;
  size_t bits = 8 * ask_type_size(type);
  memcpy(&word, element, bits / 8);
  bool is_negative = type % 2 && word >> (bits - 1);
  return (__int128)word - (is_negative ? (__int128)1 << bits : 0);
}

/* Exact, but for a product past 2^64, which fits no type: that is only some such value. */
static __int128 true_total(const void *const *elements, size_t count, ask_type type,
                           ask_reduction reduction) {
  __int128 total = get_integer(elements[0], type);
  for (size_t i = 1; i < count; i++) {
    __int128 next = get_integer(elements[i], type);
    if (reduction == ASK_REDUCE_PRODUCT) {
      total = fabs((double)total * (double)next) > 0x1p66 ? (__int128)1 << 66 : total * next;
      continue;
    }
    __int128 results[] = {total + next,
                          total + next,
                          0,
                          next < total ? next : total,
                          next > total ? next : total,
                          total + next,
                          total & next,
                          total | next,
                          total ^ next};
    total = results[reduction];
  }
  return total;
}

bool element_overflows(const void *const *elements, size_t count, ask_type type,
                       ask_reduction reduction) {
  if (type >= ASK_TYPE_F16 || reduction > ASK_REDUCE_PRODUCT)
    return false;
  __int128 total = true_total(elements, count, type, reduction);
  return get_integer(&total, type) != total;
}

bool element_is_right(const void *result, const void *const *elements, size_t count, uint32_t ranks,
                      ask_type type, ask_reduction reduction) {
  if (type >= ASK_TYPE_F16)
    return float_is_right(result, elements, count, ranks, type, reduction);
  __int128 total = true_total(elements, count, type, reduction);
  if (reduction == ASK_REDUCE_AVERAGE)
    return get_integer(result, type) == total / ranks;
  for (size_t i = 0; reduction == ASK_REDUCE_PRODUCT && i < count; i++)
    total = (i ? (uint64_t)total : 1) * (uint64_t)get_integer(elements[i], type);
  return get_integer(result, type) == get_integer(&total, type);
}
