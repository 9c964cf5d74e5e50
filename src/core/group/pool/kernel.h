/* The arithmetic of collectives. While they are combined, elements have a wide form, which differs
 * from their own only for the 16-bit floats. */
#ifndef ASK_GROUP_POOL_KERNEL_H
#define ASK_GROUP_POOL_KERNEL_H

#include "core/base/base.h"

#include <ask/allreduce.h>

/* Names a kernel in a frame: type << 8 | reduction, or this bit with a hash of a user's name. */
#define OPERATION_OF_USER 0x80000000U
/* Of bytes that one rank gives, and that nobody combines. */
#define OPERATION_COPY 0
/* Of a minimum, a maximum or a bitwise reduction of integers whose last 8 bytes are a digest. */
#define OPERATION_WITH_DIGEST 0x10000U
/* In an operation, for the hosts' own use. Its products stop at 2^64 either way. */
#define TYPE_I128 0

struct kernel {
  size_t size, wide_size;
  bool averages, needs_alignment;
  void (*combine)(void *left, const void *right, size_t count);
  void (*divide)(void *wide, size_t count, uint32_t divisor);
  /* NULL where the two forms are the same. */
  void (*widen)(void *wide, const void *own, size_t count);
  void (*narrow)(void *own, const void *wide, size_t count);
  /* With a digest: a + b is combine(a, b) + drops * dropped(a, b), as unsigned integers. */
  void (*dropped)(void *left, const void *right, size_t count);
  unsigned drops;
};

struct user_kernels {
  const ask_kernel *const *items;
  size_t count;
};

static inline uint32_t operation_of(ask_type type, ask_reduction reduction) {
  return (uint32_t)type << 8 | reduction;
}

static inline bool reduction_adds(ask_reduction reduction) {
  return reduction == ASK_REDUCE_SUM || reduction == ASK_REDUCE_AVERAGE;
}

static inline bool type_is_float(ask_type type) {
  return type >= ASK_TYPE_F16;
}

/* That a sum of so many values needs beyond their own. */
static inline unsigned carry_bits(uint32_t count) {
  return count > 1 ? 32 - (unsigned)__builtin_clz(count - 1) : 0;
}

uint32_t operation_of_name(const char *name);
bool kernel_find(struct kernel *kernel, uint32_t operation, struct user_kernels users);

/* Of `size` bytes of bf16, f32 or f64. */
bool floats_are_finite(ask_type type, const uint8_t *floats, size_t size);

void kernel_load(const struct kernel *kernel, void *wide, const void *own, size_t count);
/* Divides `wide` in place for an average. */
void kernel_store(const struct kernel *kernel, void *own, void *wide, size_t count, uint32_t ranks);

#endif
