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

typedef __int128 int128;
typedef unsigned __int128 uint128;

static inline uint128 magnitude128(int128 value) {
  return value < 0 ? -(uint128)value : (uint128)value;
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

/* As mempcpy(), with no call for up to 32 bytes. */
static inline void *copy_bytes(void *to, const void *from, size_t size) {
  uint8_t *out = to;
  const uint8_t *in = from;
  if (size > 32) {
    memcpy(out, in, size);
  } else if (size > 16) {
    memcpy(out, in, 16);
    memcpy(out + size - 16, in + size - 16, 16);
  } else if (size >= 8) {
    store64(out, load64(in));
    store64(out + size - 8, load64(in + size - 8));
  } else if (size >= 4) {
    store32(out, load32(in));
    store32(out + size - 4, load32(in + size - 4));
  } else if (size) {
    out[0] = in[0];
    out[size / 2] = in[size / 2];
    out[size - 1] = in[size - 1];
  }
  return out + size;
}

/* In halves, which a load of either can then take straight from the store. */
static inline void store128(void *at, uint128 value) {
  store64(at, (uint64_t)value);
  store64((uint8_t *)at + 8, (uint64_t)(value >> 64));
}

static inline uint128 load128(const void *at) {
  return (uint128)load64((const uint8_t *)at + 8) << 64 | load64(at);
}

#endif
