/* From a caller's options to what the ranks must agree on. */
#include "core/group/rank/calls/call.h"

#include "core/group/pool/checkable.h"

#include <inttypes.h>
#include <stdio.h>

static bool combines(ask_collective collective) {
  return collective != ASK_BROADCAST && collective != ASK_ALLGATHER && collective != ASK_BARRIER;
}

static void read_name(char out[NAME_SIZE], const char *name, const char *what,
                      struct failure *failure) {
  if (name && snprintf(out, NAME_SIZE, "%s", name) >= NAME_SIZE)
    fail(failure, ASK_ERROR_USAGE, "%s is longer than %d bytes", what, ASK_MAX_NAME_SIZE);
}

static void read_user_kernel(struct signature *signature, const ask_call_options *options,
                             struct user_kernels kernels, struct failure *failure) {
  struct kernel kernel;
  read_name(signature->kernel, options->kernel, "the kernel's name", failure);
  signature->element_size = options->element_size;
  bool is_loaded = kernel_find(&kernel, operation_of_name(signature->kernel), kernels);
  if (!*options->kernel || !options->element_size || options->element_size > ASK_MAX_ELEMENT_SIZE)
    fail(failure, ASK_ERROR_USAGE, "a kernel needs a name, and an element_size from 1 to %d",
         ASK_MAX_ELEMENT_SIZE);
  else if (is_loaded && kernel.size != options->element_size)
    fail(failure, ASK_ERROR_USAGE, "kernel \"%s\" has elements of %zu bytes, and the call has %u",
         signature->kernel, kernel.size, options->element_size);
}

static void read_type(struct signature *signature, const ask_call_options *options,
                      struct failure *failure) {
  signature->type = (uint8_t)options->type;
  signature->element_size = (uint32_t)ask_type_size(options->type);
  if (!signature->element_size)
    fail(failure, ASK_ERROR_USAGE, "the type is %d, which is no ask_type", options->type);
  if (!combines(options->collective))
    return;
  signature->reduction = (uint8_t)(options->reduction ? options->reduction : ASK_REDUCE_SUM);
  if ((unsigned)options->reduction > ASK_REDUCE_XOR)
    fail(failure, ASK_ERROR_USAGE, "the reduction is %d, which is no ask_reduction",
         options->reduction);
  else if (signature->element_size && type_is_float(options->type) &&
           options->reduction >= ASK_REDUCE_AND)
    fail(failure, ASK_ERROR_USAGE, "the reduction \"%s\" needs integers, and the type is %s",
         ask_reduction_name(options->reduction), ask_type_name(options->type));
  signature->wrap =
      options->wrap && !type_is_float(options->type) && signature->reduction <= ASK_REDUCE_PRODUCT;
}

/* The other ranks see these errors, so they show no index. */
static void check_pairs(const ask_call_options *options, struct failure *failure) {
  if (options->count > ASK_MAX_SPARSE_LENGTH)
    fail(failure, ASK_ERROR_USAGE, "a sparse array has at most %" PRIu64 " elements, not %" PRIu64,
         ASK_MAX_SPARSE_LENGTH, options->count);
  if (options->pairs && (!options->indices || !options->in)) {
    fail(failure, ASK_ERROR_USAGE, "the call has pairs, and lacks their indices or their values");
    return;
  }
  for (uint64_t i = 0; i < options->pairs && !failure->status; i++) {
    uint64_t index = options->indices[i];
    if (index >= options->count)
      fail(failure, ASK_ERROR_USAGE,
           "the index of pair %" PRIu64 " lies outside the array's %" PRIu64 " elements", i,
           options->count);
    else if (i && index <= options->indices[i - 1])
      fail(failure, ASK_ERROR_USAGE, "indices must rise, and that of pair %" PRIu64 " does not", i);
  }
}

static bool has_zero(const ask_call_options *options) {
  return integers_have_zero(integer_type_of(options->type), options->in, options->pairs);
}

static void check_buffers(const ask_call_options *options, uint32_t element_size,
                          struct call_setting setting, struct failure *failure) {
  bool is_root = setting.rank == options->root;
  if (options->count > PTRDIFF_MAX / element_size / setting.ranks)
    fail(failure, ASK_ERROR_USAGE, "%" PRIu64 " elements are more than memory holds",
         options->count);
  if (options->count && !options->in && (options->collective != ASK_BROADCAST || is_root))
    fail(failure, ASK_ERROR_USAGE, "the call has no `in`");
  bool needs_out = options->collective == ASK_REDUCE_TO_ROOT ? is_root
                   : options->collective == ASK_BROADCAST    ? !is_root
                                                             : true;
  if (options->count && !options->out && needs_out)
    fail(failure, ASK_ERROR_USAGE, "the call has no `out`");
}

static void read_fixed_point(struct signature *signature, struct failure *failure) {
  bool is_dense =
      signature->collective == ASK_ALLREDUCE || signature->collective == ASK_REDUCE_TO_ROOT;
  signature->fixed_point = true;
  if (!is_dense || !type_is_float(signature->type) || !reduction_adds(signature->reduction))
    fail(failure, ASK_ERROR_USAGE, "fixed point is only for a dense sum or average of floats");
}

int call_init(struct call *call, const ask_call_options *options, struct call_setting setting,
              struct user_kernels kernels, struct failure *failure) {
  *call = (struct call){.in = options->in, .out = options->out};
  struct signature *signature = &call->post.signature;
  ask_collective collective = options->collective;
  if ((unsigned)collective > ASK_SPARSE_ALLREDUCE ||
      (unsigned)options->algorithm > ASK_ALGORITHM_TREE)
    return fail(failure, ASK_ERROR_USAGE, "the call's collective or algorithm is not in its enum");
  signature->collective = (uint8_t)collective;
  read_name(signature->tag, options->tag, "the tag", failure);
  read_name(signature->shape, options->shape, "the shape", failure);
  if (collective == ASK_BARRIER)
    return failure->status;

  signature->count = options->count;
  signature->root =
      collective == ASK_BROADCAST || collective == ASK_REDUCE_TO_ROOT ? options->root : 0;
  if (signature->root >= setting.ranks)
    fail(failure, ASK_ERROR_USAGE, "the root is %u, and the group has ranks 0 to %u",
         signature->root, setting.ranks - 1);
  if (options->kernel && combines(collective))
    read_user_kernel(signature, options, kernels, failure);
  else
    read_type(signature, options, failure);
  if (options->fixed_point)
    read_fixed_point(signature, failure);
  if (failure->status)
    return failure->status;
  bool order_shows = options->kernel || (type_is_float(options->type) && !options->fixed_point);
  if (combines(collective))
    signature->algorithm = (uint8_t)(options->algorithm ? options->algorithm
                                     : order_shows      ? ASK_ALGORITHM_TREE
                                                        : ASK_ALGORITHM_SHARED_BUFFER);
  if (collective == ASK_SPARSE_ALLREDUCE) {
    check_pairs(options, failure);
    call->plan.indices = options->indices;
    call->plan.own_pairs = call->post.pairs = options->pairs;
    call->post.gives_zero = !failure->status && adds_integers(signature) && has_zero(options);
  } else {
    check_buffers(options, signature->element_size, setting, failure);
  }
  return failure->status;
}
