#include "core/group/pool/kernel.h"

#include "core/group/pool/chunk_digest.h"
#include "core/group/pool/half.h"
#include "core/group/pool/half_x86.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Elements lie in frames at any multiple of 4 bytes. */
#define UNALIGNED(type) typedef __typeof__(type) __attribute__((aligned(1), may_alias))

#define COMBINE(name, type, expression)                                                            \
  static void name(void *restrict left, const void *restrict right, size_t count) {                \
    UNALIGNED(type) element;                                                                       \
    for (size_t i = 0; i < count; i++) {                                                           \
      type a = ((element *)left)[i], b = ((const element *)right)[i];                              \
      ((element *)left)[i] = (type)(expression);                                                   \
    }                                                                                              \
  }

#define DIVIDE(name, type, divisor_type)                                                           \
  static void name(void *wide, size_t count, uint32_t divisor) {                                   \
    UNALIGNED(type) element;                                                                       \
    for (size_t i = 0; i < count; i++)                                                             \
      ((element *)wide)[i] = (type)(((element *)wide)[i] / (divisor_type)divisor);                 \
  }

#define CONVERT(name, to, from, function)                                                          \
  static void name(void *restrict out, const void *restrict in, size_t count) {                    \
    UNALIGNED(to) out_element;                                                                     \
    UNALIGNED(from) in_element;                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
      ((out_element *)out)[i] = function(((const in_element *)in)[i]);                             \
  }

/* Signed sums and products are the unsigned ones, which wrap. */
#define INTEGERS(bits)                                                                             \
  COMBINE(sum_##bits, uint##bits##_t, a + b)                                                       \
  COMBINE(product_##bits, uint##bits##_t, 1U * a * b)                                              \
  COMBINE(and_##bits, uint##bits##_t, b &a)                                                        \
  COMBINE(or_##bits, uint##bits##_t, a | b)                                                        \
  COMBINE(xor_##bits, uint##bits##_t, a ^ b)                                                       \
  COMBINE(min_i##bits, int##bits##_t, MIN(a, b))                                                   \
  COMBINE(max_i##bits, int##bits##_t, MAX(a, b))                                                   \
  COMBINE(min_u##bits, uint##bits##_t, MIN(a, b))                                                  \
  COMBINE(max_u##bits, uint##bits##_t, MAX(a, b))                                                  \
  DIVIDE(divide_i##bits, int##bits##_t, int64_t)                                                   \
  DIVIDE(divide_u##bits, uint##bits##_t, uint64_t)

#define FLOATS(type)                                                                               \
  COMBINE(sum_##type, type, a + b)                                                                 \
  COMBINE(product_##type, type, b *a)                                                              \
  COMBINE(min_##type, type, ((a <= b) | (a != a)) ? a : b)                                         \
  COMBINE(max_##type, type, ((a >= b) | (a != a)) ? a : b)                                         \
  DIVIDE(divide_##type, type, type)

static unsigned __int128 saturating_product(unsigned __int128 a, unsigned __int128 b) {
  unsigned __int128 most = (unsigned __int128)1 << 64;
  unsigned __int128 left = MIN(a >> 127 ? -a : a, most), right = MIN(b >> 127 ? -b : b, most);
  unsigned __int128 product = left == most && right == most ? most : MIN(left * right, most);
  return (a ^ b) >> 127 ? -product : product;
}

COMBINE(sum_128, unsigned __int128, a + b)
COMBINE(product_128, unsigned __int128, saturating_product(a, b))
INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
FLOATS(float)
FLOATS(double)
CONVERT(widen_f16s_portably, float, uint16_t, widen_f16)
CONVERT(narrow_f16s_portably, uint16_t, float, narrow_f16)
CONVERT(widen_bf16s, float, uint16_t, widen_bf16)
CONVERT(narrow_bf16s, uint16_t, float, narrow_bf16)

static void widen_f16s(void *wide, const void *own, size_t count) {
  size_t done = 0;
#ifdef __x86_64__
  done = cpu_has_f16c() ? widen_by_f16c(wide, own, count) : 0;
#endif
  widen_f16s_portably((uint8_t *)wide + 4 * done, (const uint8_t *)own + 2 * done, count - done);
}

static void narrow_f16s(void *own, const void *wide, size_t count) {
  size_t done = 0;
#ifdef __x86_64__
  done = cpu_has_f16c() ? narrow_by_f16c(own, wide, count) : 0;
#endif
  narrow_f16s_portably((uint8_t *)own + 2 * done, (const uint8_t *)wide + 4 * done, count - done);
}

enum { REDUCTIONS = ASK_REDUCE_XOR + 1 };

struct type {
  const char *name;
  struct kernel kernel;
  void (*combines[REDUCTIONS])(void *left, const void *right, size_t count);
};

#define INTEGER(sign, bits)                                                                        \
  {                                                                                                \
#sign #bits, {(bits) / 8, (bits) / 8, .divide = divide_##sign##bits }, {                       \
      NULL, sum_##bits, product_##bits, min_##sign##bits, max_##sign##bits, sum_##bits,            \
          and_##bits, or_##bits, xor_##bits                                                        \
    }                                                                                              \
  }
#define FLOAT(name, size, type, widen, narrowing)                                                  \
  {                                                                                                \
    name, {size, sizeof(type), false, false, NULL, divide_##type, widen, .narrow = (narrowing)}, { \
      NULL, sum_##type, product_##type, min_##type, max_##type, sum_##type                         \
    }                                                                                              \
  }

static const struct type types[] = {
    [TYPE_I128] = {NULL, {16, .wide_size = 16}, {NULL, sum_128, product_128}},
    [ASK_TYPE_I8] = INTEGER(i, 8),
    [ASK_TYPE_U8] = INTEGER(u, 8),
    [ASK_TYPE_I16] = INTEGER(i, 16),
    [ASK_TYPE_U16] = INTEGER(u, 16),
    [ASK_TYPE_I32] = INTEGER(i, 32),
    [ASK_TYPE_U32] = INTEGER(u, 32),
    [ASK_TYPE_I64] = INTEGER(i, 64),
    [ASK_TYPE_U64] = INTEGER(u, 64),
    [ASK_TYPE_F16] = FLOAT("f16", 2, float, widen_f16s, narrow_f16s),
    [ASK_TYPE_BF16] = FLOAT("bf16", 2, float, widen_bf16s, narrow_bf16s),
    [ASK_TYPE_F32] = FLOAT("f32", 4, float, NULL, NULL),
    [ASK_TYPE_F64] = FLOAT("f64", 8, double, NULL, NULL),
};

size_t ask_type_size(ask_type type) {
  return type && (size_t)type < COUNT_OF(types) ? types[type].kernel.size : 0;
}

const char *ask_type_name(ask_type type) {
  return ask_type_size(type) ? types[type].name : "unknown";
}

const char *ask_reduction_name(ask_reduction reduction) {
  static const char *const names[] = {"default", "sum", "product", "min", "max",
                                      "average", "and", "or",      "xor"};
  return (size_t)reduction < COUNT_OF(names) ? names[reduction] : "unknown";
}

uint32_t operation_of_name(const char *name) {
  return XXH32(name, strlen(name), 0) | OPERATION_OF_USER;
}

static bool find_user_kernel(struct kernel *kernel, uint32_t operation, struct user_kernels users) {
  for (size_t i = 0; i < users.count; i++) {
    const ask_kernel *user = users.items[i];
    *kernel = (struct kernel){user->element_size, user->element_size, .needs_alignment = true,
                              .combine = user->combine};
    if (operation_of_name(user->name) == operation)
      return true;
  }
  return false;
}

static bool add_digest(struct kernel *kernel, uint32_t type, uint32_t reduction) {
  static const uint8_t dropped[REDUCTIONS] = {[ASK_REDUCE_MIN] = ASK_REDUCE_MAX,
                                              [ASK_REDUCE_MAX] = ASK_REDUCE_MIN,
                                              [ASK_REDUCE_AND] = ASK_REDUCE_OR,
                                              [ASK_REDUCE_OR] = ASK_REDUCE_AND,
                                              [ASK_REDUCE_XOR] = ASK_REDUCE_AND};
  kernel->dropped = types[type].combines[dropped[reduction]];
  kernel->drops = reduction == ASK_REDUCE_XOR ? 2 : 1;
  return kernel->dropped && !type_is_float(type);
}

bool kernel_find(struct kernel *kernel, uint32_t operation, struct user_kernels users) {
  if (operation & OPERATION_OF_USER)
    return find_user_kernel(kernel, operation, users);
  uint32_t type = (operation & ~OPERATION_WITH_DIGEST) >> 8, reduction = operation & 0xFF;
  if (type >= COUNT_OF(types) || reduction >= REDUCTIONS)
    return false;
  *kernel =
      operation == OPERATION_COPY ? (struct kernel){.size = 1, .wide_size = 1} : types[type].kernel;
  kernel->combine = types[type].combines[reduction];
  kernel->averages = reduction == ASK_REDUCE_AVERAGE;
  if (operation & OPERATION_WITH_DIGEST)
    return add_digest(kernel, type, reduction);
  return kernel->combine || operation == OPERATION_COPY;
}

/* Adding 1 to an exponent of all ones carries into the sign's place. */
bool floats_are_finite(ask_type type, const uint8_t *floats, size_t size) {
  uint64_t signs = top_bits_of(types[type].kernel.size);
  uint64_t ones = signs >> (type == ASK_TYPE_F64 ? 11 : 8), exponents = signs - ones;
  uint64_t carries = (load_tail(floats, size) & exponents) + ones;
  for (size_t at = 0; at + 8 <= size; at += 8)
    carries |= (load64(floats + at) & exponents) + ones;
  return !(carries & signs);
}

void kernel_load(const struct kernel *kernel, void *wide, const void *own, size_t count) {
  if (kernel->widen)
    kernel->widen(wide, own, count);
  else
    memcpy(wide, own, count * kernel->size);
}

void kernel_store(const struct kernel *kernel, void *own, void *wide, size_t count,
                  uint32_t ranks) {
  if (kernel->averages)
    kernel->divide(wide, count, ranks);
  if (kernel->narrow)
    kernel->narrow(own, wide, count);
  else
    memcpy(own, wide, count * kernel->size);
}
