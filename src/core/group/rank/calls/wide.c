#include "core/group/rank/calls/wide.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static bool is_sparse(const struct call *call) {
  return call->post.signature.collective == ASK_SPARSE_ALLREDUCE;
}

static struct signature widen_signature(const struct call *call) {
  struct signature wide = call->post.signature;
  bool adds = reduction_adds(wide.reduction), is_short = wide.element_size < 8;
  if (type_is_float(wide.type) && !wide.fixed_point) {
    wide.type = is_short ? ASK_TYPE_F32 : ASK_TYPE_F64;
  } else if (adds || wide.reduction == ASK_REDUCE_PRODUCT) {
    wide.type = wide.fixed_point ? ASK_TYPE_I32 : adds && is_short ? ASK_TYPE_I64 : TYPE_I128;
    wide.reduction = adds ? ASK_REDUCE_SUM : ASK_REDUCE_PRODUCT;
  }
  wide.element_size = (uint32_t)(wide.type ? ask_type_size(wide.type) : sizeof(__int128));
  wide.fixed_point = false;
  return wide;
}

/* Dividing by it leaves room for all ranks' values, and for their rounding. It is exact but for
 * values that are too small to show in a sum that overflows. */
static double headroom_of(const struct call *call) {
  return 2 << carry_bits(call->setting.ranks);
}

static struct kernel plain_kernel_of(const struct call *call) {
  struct kernel kernel;
  kernel_find(&kernel, operation_of(call->post.signature.type, ASK_REDUCE_SUM),
              (struct user_kernels){0});
  return kernel;
}

static void widen_floats(const struct call *call, void *wide, const uint8_t *in, size_t count) {
  struct kernel kernel = plain_kernel_of(call);
  double factor = 1 / headroom_of(call);
  kernel_load(&kernel, wide, in, count);
  for (size_t i = 0; i < count; i++) {
    if (kernel.size == sizeof(double))
      ((double *)wide)[i] *= factor;
    else
      ((float *)wide)[i] *= (float)factor;
  }
}

static void widen_integers(struct integer_type type, uint8_t *wide, size_t wide_size,
                           const uint8_t *in, size_t count) {
  for (size_t i = 0; i < count; i++) {
    __int128 value = integer_load(type, in + i * type.size);
    memcpy(wide + i * wide_size, &value, wide_size);
  }
}

bool wide_call_init(struct call *wide, const struct call *call, struct doubted_range range) {
  const struct signature *own = &call->post.signature;
  struct signature signature = widen_signature(call);
  uint64_t first = is_sparse(call) ? 0 : range.first;
  uint64_t count = is_sparse(call) ? call->plan.own_pairs : range.end - first;
  if (!is_sparse(call))
    signature.count = own->fixed_point ? count * fixed_point_words(&call->format) : count;
  uint8_t *values = calloc(1 + (is_sparse(call) ? count : signature.count), signature.element_size);
  call_init_wide(wide, call, &signature, values);
  if (!values || !count)
    return values != NULL;
  const uint8_t *in = (const uint8_t *)call->in + first * own->element_size;
  if (own->fixed_point)
    fixed_point_encode(&call->format, values, call->in, first, count);
  else if (type_is_float(own->type))
    widen_floats(call, values, in, count);
  else
    widen_integers(integer_type_of(own->type), values, signature.element_size, in, count);
  return true;
}

/* An average of finite values is finite, whatever rounding has made of it. */
static void narrow_float(const struct kernel *kernel, uint8_t *out, const void *wide,
                         double factor) {
  bool is_double = kernel->size == sizeof(double);
  double value = is_double ? *(const double *)wide : *(const float *)wide;
  double largest = (is_double ? DBL_MAX : FLT_MAX) / factor;
  value = (isfinite(value) ? MAX(MIN(value, largest), -largest) : value) * factor;
  kernel_store(kernel, out, is_double ? (void *)&value : &(float){(float)value}, 1, 1);
}

static void finish_floats(const struct call *wide, struct call *call, struct failure *failure) {
  struct kernel kernel = plain_kernel_of(call);
  struct doubted_range range = call->doubts.range;
  const uint8_t *values = is_sparse(call) ? wide->result_values : wide->out;
  uint8_t *out =
      is_sparse(call) ? call->result_values : (uint8_t *)call->out + range.first * kernel.size;
  uint64_t count = is_sparse(call) ? call->result_pairs : range.end - range.first;
  if (is_sparse(call) && count != wide->result_pairs)
    fail(failure, ASK_ERROR_CORRUPT, "the result of a chunk is malformed");
  for (uint64_t i = 0; i < count && !failure->status; i++, out += kernel.size)
    if (is_sparse(call) ? !floats_are_finite(call->post.signature.type, out, kernel.size)
                        : doubts_have(&call->doubts, range.first + i))
      narrow_float(&kernel, out, values + i * kernel.wide_size, headroom_of(call));
}

/* An element's words lie a whole range apart. */
static void finish_fixed_point(const struct call *wide, struct call *call) {
  struct doubted_range range = call->doubts.range;
  const uint32_t *words = wide->out;
  uint64_t count = range.end - range.first, second = (fixed_point_words(&call->format) - 1) * count;
  for (uint64_t i = 0; i < count; i++)
    if (doubts_have(&call->doubts, range.first + i))
      fixed_point_decode(&call->format, call->out,
                         (const uint8_t *)(uint32_t[]){words[i], words[second + i]},
                         range.first + i, 1);
}

static __int128 load_wide(const struct signature *wide, const uint8_t *values, uint64_t i) {
  return wide->type ? integer_load(integer_type_of(wide->type), values + i * wide->element_size)
                    : ((const __int128 *)values)[i];
}

static bool finish_integers(struct call *wide, struct call *call, struct failure *failure) {
  const struct signature *own = &call->post.signature;
  struct integer_type type = integer_type_of(own->type);
  uint64_t first = call->doubts.range.first, count = wide->post.signature.count;
  uint8_t *values = wide->out, *out = call->out;
  if (is_sparse(call)) {
    call_take_pairs_of(call, wide);
    values = out = call->result_values;
    count = call->result_pairs;
  }
  bool is_explained = false;
  for (uint64_t i = 0; i < count; i++) {
    if (!doubts_have(&call->doubts, first + i))
      continue;
    __int128 value = load_wide(&wide->post.signature, values, i);
    is_explained |= !integer_fits(type, value) || (is_sparse(call) && !value);
    if (own->reduction == ASK_REDUCE_AVERAGE)
      value /= call->setting.ranks;
    if (!own->wrap && !integer_fits(type, value)) {
      fail(failure, ASK_ERROR_OVERFLOW,
           "the %s at index %" PRIu64 " does not fit %s: use a wider type, or ask for wrap",
           ask_reduction_name(own->reduction),
           is_sparse(call) ? call->result_indices[i] : first + i, ask_type_name(own->type));
      break;
    }
    integer_store(type, out + (first + i) * type.size, value);
  }
  return is_explained;
}

bool wide_call_finish(struct call *wide, struct call *call, struct failure *failure) {
  const struct signature *own = &call->post.signature;
  if (!type_is_float(own->type))
    return finish_integers(wide, call, failure);
  if (own->fixed_point)
    finish_fixed_point(wide, call);
  else
    finish_floats(wide, call, failure);
  return !own->fixed_point;
}
