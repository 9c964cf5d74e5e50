/* Small tools that every part of the core uses. */
#ifndef ASK_BASE_BASE_H
#define ASK_BASE_BASE_H

#include "core/base/mark.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "libask packs keys into little-endian words"
#endif

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
/* For a loop that is compiled once for each constant that it is called with. */
#define SPECIALISED static inline __attribute__((always_inline))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Times are nanoseconds on a clock that the core is handed. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static inline double seconds_of(uint64_t time) {
  return (double)time / (double)SECOND;
}

static inline bool is_power_of_two(uint64_t n) {
  return n && !(n & (n - 1));
}

static inline uint64_t floor_power_of_two(uint64_t n) {
  return n ? UINT64_C(1) << (63 - __builtin_clzll(n)) : 0;
}

static inline uint64_t magnitude(int64_t value) {
  return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

#define DEFINE_ACCESSORS(bits)                                                                     \
  static inline uint##bits##_t load##bits(const void *at) {                                        \
    uint##bits##_t value;                                                                          \
    memcpy(&value, at, sizeof value);                                                              \
    return value;                                                                                  \
  }                                                                                                \
  static inline void store##bits(void *at, uint##bits##_t value) {                                 \
    memcpy(at, &value, sizeof value);                                                              \
  }                                                                                                \
  static inline uint##bits##_t load_be##bits(const void *at) {                                     \
    return __builtin_bswap##bits(load##bits(at));                                                  \
  }                                                                                                \
  static inline void store_be##bits(void *at, uint##bits##_t value) {                              \
    store##bits(at, __builtin_bswap##bits(value));                                                 \
  }

DEFINE_ACCESSORS(16)
DEFINE_ACCESSORS(32)
DEFINE_ACCESSORS(64)

#endif
