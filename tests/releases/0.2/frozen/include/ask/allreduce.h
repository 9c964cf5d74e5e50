/* Allreduce and its relatives: the ranks of a group each give an array, and a switch combines them.
 * ask.h's conventions hold here too. docs/guides/allreduce.md is the manual. */
#ifndef ASK_ALLREDUCE_H
#define ASK_ALLREDUCE_H

#include <ask/ask.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASK_MAX_RANKS 1024
#define ASK_MAX_ELEMENT_SIZE 256
#define ASK_MAX_SPARSE_LENGTH (UINT64_C(1) << 32)
#define ASK_MAX_PENDING_CALLS 4096
#define ASK_FIXED_POINT_BLOCK 256

/* In the host's byte order, which is little-endian. */
typedef enum ask_type {
  ASK_TYPE_I8 = 1,
  ASK_TYPE_U8 = 2,
  ASK_TYPE_I16 = 3,
  ASK_TYPE_U16 = 4,
  ASK_TYPE_I32 = 5,
  ASK_TYPE_U32 = 6,
  ASK_TYPE_I64 = 7,
  ASK_TYPE_U64 = 8,
  ASK_TYPE_F16 = 9, /* These two are combined as f32, and rounded once. */
  ASK_TYPE_BF16 = 10,
  ASK_TYPE_F32 = 11,
  ASK_TYPE_F64 = 12
} ask_type;

/* An integer sum or product that does not fit its type is ASK_ERROR_OVERFLOW, unless the call has
 * `wrap`. Only the final value counts, so 127 + 1 - 1 fits an i8. An average whose value fits is
 * right. A sum or product of floats may be infinite. A NaN in any rank gives a NaN.
 * What ask_op has too has the same number there, so taking one for the other does no harm. */
typedef enum ask_reduction {
  ASK_REDUCE_DEFAULT = 0, /* The sum. */
  ASK_REDUCE_SUM = 1,
  ASK_REDUCE_PRODUCT = 2,
  ASK_REDUCE_MIN = 3,
  ASK_REDUCE_MAX = 4,
  ASK_REDUCE_AVERAGE = 5, /* The sum over the number of ranks; for integers, rounded toward 0. */
  ASK_REDUCE_AND = 6,     /* These three are for integers. */
  ASK_REDUCE_OR = 7,
  ASK_REDUCE_XOR = 8
} ask_reduction;

typedef enum ask_collective {
  ASK_ALLREDUCE = 0,
  ASK_REDUCE_TO_ROOT = 1,
  ASK_BROADCAST = 2,
  ASK_ALLGATHER = 3, /* `out` has `count` elements for each rank, in order. */
  ASK_BARRIER = 4,
  ASK_SPARSE_ALLREDUCE = 5
} ask_collective;

/* How a switch with several threads combines the ranks' chunks, which are pieces of their arrays.
 * The three ways are from De Sensi et al., "Flare: Flexible In-Network Allreduce", SC 2021. The
 * tree takes fixed pairs, ((0 + 1) + (2 + 3)) + ..., first of a host's ranks and then of a leaf's
 * hosts. With another way, a call of floats or of a kernel may fail if the switch is lost, since
 * the hosts could not repeat the bits that some ranks already have. */
typedef enum ask_algorithm {
  ASK_ALGORITHM_DEFAULT = 0,         /* The shared buffer for integers, else the tree. */
  ASK_ALGORITHM_SHARED_BUFFER = 1,   /* In the order of arrival, one thread at a time. */
  ASK_ALGORITHM_SEVERAL_BUFFERS = 2, /* In the order of arrival, threads side by side. */
  ASK_ALGORITHM_TREE = 3             /* In a fixed order, so the bits are the same in every run. */
} ask_algorithm;

/* The bytes of one element, or 0 for a value that is no ask_type. */
ASK_API size_t ask_type_size(ask_type type);
/* Such as "f32", or "unknown" for a value that is no ask_type. */
ASK_API const char *ask_type_name(ask_type type);
/* Such as "sum", or "unknown" for a value that is no ask_reduction. */
ASK_API const char *ask_reduction_name(ask_reduction reduction);

/* ---- Groups ------------------------------------------------------------------------------- */

/* One rank's part in a group. An error ends the group for every rank, and later calls return it. */
typedef struct ask_group ask_group;

typedef struct ask_group_options {
  size_t size;
  ask_context *context;
  const char *name; /* What the ranks meet by. Default: "default". */
  uint32_t rank;
  uint32_t ranks; /* Default: 1. */
  /* HOST:PORT where rank 0 listens, and hosts a switch if it names a backend. Without it the ranks
   * meet at `switch_address`, and without either in their context. A named backend must be that of
   * the switch that the rank dials, which may be a leaf. One rank's backend "none" keeps the whole
   * group's work on the hosts, and is an error if another rank names a backend. */
  const char *root_address;
  const char *switch_address; /* ASK_SWITCH. */
  uint64_t timeout_ms;        /* ASK_TIMEOUT: for a rank to answer, or to make the others' call. */
  uint64_t join_timeout_ms;   /* For the ranks to come. Default: timeout_ms. */
  ask_toggle stagger;         /* Ranks send each burst in different orders. Default: on. */
  bool open_in_background;    /* ask_group_open() returns at once, and the first calls wait. */
  /* No other job can have this name and run, as when either is random. A group then forms as soon
   * as it is whole, where otherwise it listens for 0.4 s for a second job's ranks. */
  bool unique;
  /* Its calls may have a `shape`. Shapes are compared only if every rank sets this. */
  bool compares_shapes;
  /* ASK_NO_SHARED_MEMORY=1: it sends for itself, like a host of its own. Otherwise up to 128 ranks
   * with one machine, user, network namespace and leaf combine in memory that only they can open.
   * Ranks that are all on one host use no switch, unless one names a backend or dials loopback. */
  bool no_shared_memory;
  /* Ranks of different runs never meet. Default: the first that is set of ASK_RUN,
   * TORCHELASTIC_RUN_ID (with SLURM_JOB_ID), PMIX_NAMESPACE, and SLURM_JOB_ID (with SLURM_STEP_ID).
   * "", "none" and "null" count as unset. Two jobs with one name and run both fail if a rank is
   * claimed twice, within the join timeout of the first rank's coming. Until then they look like
   * one job, so their ranks can mix. A restarted rank never joins a group that has formed. */
  const char *run;
} ask_group_options;

typedef struct ask_group_info {
  size_t size;
  const char *address; /* Where rank 0 listens, with the real port, or "". Lives with the group. */
  const char *backend; /* Of the switch, or "none" if the hosts have done all the work so far. */
  uint64_t calls;      /* Completed. */
  uint64_t calls_on_hosts;
  uint64_t bytes_sent; /* In frames and streams, with what this rank sent for others. Shared
                          memory does not count. */
  uint64_t resends;    /* Chunks and results that had to come again. */
  uint32_t chunk_size; /* The most bytes of elements in a chunk. */
  uint32_t slots;      /* The most chunks that a rank has under way. */
} ask_group_info;

/* Returns once every rank has come. Sets *group even on failure; close it either way. */
ASK_API int ask_group_open(ask_group **group, const ask_group_options *options);
/* Waits until the other ranks have the results of this rank's calls, since it may hold some.
 * Close its calls first. Accepts NULL. */
ASK_API void ask_group_close(ask_group *group);
/* Fails the group, and wakes every waiting call. The other ranks see the reason (or NULL). */
ASK_API void ask_group_cancel(ask_group *group, const char *reason);
/* One line, or "" while all is well. Lives with the group. */
ASK_API const char *ask_group_error(const ask_group *group);
/* Fills *info with the group's terms and this rank's counters. */
ASK_API int ask_group_describe(ask_group *group, ask_group_info *info);
/* Readable while a call has ended that has not been tested, awaited or closed since, and from the
 * group's end on. Only poll it. */
ASK_API int ask_group_fd(ask_group *group);

/* ---- Calls -------------------------------------------------------------------------------- */

typedef struct ask_call ask_call;

/* The ranks must agree on all but the buffers and `pairs`. */
typedef struct ask_call_options {
  size_t size;
  ask_collective collective;
  ask_type type;
  ask_reduction reduction;
  ask_algorithm algorithm;
  uint64_t count; /* Of elements; for a sparse call, of the array that the indices point into. */
  /* Both are the call's until it ends. They may be the same; in an allgather, `in` may be this
   * rank's part of `out`. A rank that gives or gets nothing needs no buffer for it. */
  const void *in;
  void *out;
  /* Calls are matched in order among those with the same tag, so ranks may make calls with
   * different tags in different orders. A tag costs one more round trip. */
  const char *tag;
  const char *kernel;    /* Names an ask_kernel, in place of `type` and `reduction`. */
  uint32_t element_size; /* With a kernel. */
  uint32_t root;
  const uint64_t *indices; /* Sparse: strictly rising. `in` has their values. */
  uint64_t pairs;
  /* A dense sum or average of floats travels as 32-bit integers, which more switches can add. With
   * N ranks, a sum is off by at most N * N * M / 2^30 before it is rounded to the type, where M is
   * the largest finite magnitude of any rank in the same block of ASK_FIXED_POINT_BLOCK elements.
   * The bits are the same with every backend and algorithm. f64 gets no more precision than that,
   * and f16 and bf16 send twice their bytes. NaN and infinity propagate, and -0 counts as 0. A
   * result within the bound of the type's largest number may be infinite. */
  bool fixed_point;
  /* An integer sum or product is taken modulo the type's range. Other calls ignore it. */
  bool wrap;
  uint8_t reserved[6];
  /* What the elements stand for, in any words, such as "bool[3, 2]". It needs `compares_shapes`
   * among the group's options. */
  const char *shape;
} ask_call_options;

/* The indices that any rank gave, rising, each with the reduction of the values given for it. An
 * average divides by the number of all ranks. */
typedef struct ask_sparse_result {
  size_t size;
  uint64_t pairs;
  const uint64_t *indices; /* These live with the call. */
  const void *values;
} ask_sparse_result;

/* Returns at once. On failure *call is NULL.
 *
 * Ranks check what a switch does with integers, fixed point, broadcasts and allgathers. The check
 * misses a fault or an overflow with a chance of about 2^-50. Other floats and kernels are not
 * checked. With `wrap`, values beyond about 1/ranks of the type's range get a weaker check, in
 * which errors in the top bits of several elements can cancel. A switch that keeps the wrong value
 * in a min, max, `and` or `or` is noticed by the rank whose value should have won, so that fault
 * can pass in ASK_REDUCE_TO_ROOT. Integer reductions that have no check run on the hosts: products,
 * sparse ones other than sums and averages, and sparse sums in which a rank gives a 0. */
ASK_API int ask_call_start(ask_call **call, ask_group *group, const ask_call_options *options);
/* ASK_OK once the result is whole, ASK_AGAIN before, or the group's error. */
ASK_API int ask_call_test(ask_call *call);
/* Waits until the result is whole, and returns ASK_OK or the group's error. An error ends all
 * pending calls at once, so a slow rank may get it in a call that other ranks have finished. */
ASK_API int ask_call_wait(ask_call *call);
/* As ask_call_wait(), but returns ASK_AGAIN once that time has passed. */
ASK_API int ask_call_wait_for(ask_call *call, uint64_t microseconds);
/* Waits for a sparse call. */
ASK_API int ask_call_result(ask_call *call, ask_sparse_result *result);
/* Cancels the group if the call has not ended. Accepts NULL. */
ASK_API void ask_call_close(ask_call *call);

/* Starts a call, waits for it and closes it. */
ASK_API int ask_call_run(ask_group *group, const ask_call_options *options);
/* ask_call_run() for a dense allreduce of `count` elements. `in` and `out` may be the same. */
ASK_API int ask_allreduce(ask_group *group, const void *in, void *out, uint64_t count,
                          ask_type type, ask_reduction reduction);
/* Returns once every rank has called it. */
ASK_API int ask_barrier(ask_group *group);

/* ---- Kernels ------------------------------------------------------------------------------ */

/* An operator of your own, on elements of your own. A call only names it: code never travels. The
 * tree keeps the order of the ranks. If a host's or a leaf's ranks are not consecutive, it must
 * therefore run without the switch, and every rank needs the kernel. */
typedef struct ask_kernel {
  size_t size;
  const char *name;
  size_t element_size;
  /* left[i] = left[i] OP right[i], where OP is associative. In the tree, `left` is of the lower
   * ranks; the other algorithms need OP to commute. Both are aligned as by malloc(). Several
   * threads may call it at once. */
  void (*combine)(void *left, const void *right, size_t count);
} ask_kernel;

/* The one symbol that a module of kernels exports: by index from 0, and NULL after the last. */
ASK_API const ask_kernel *ask_kernel_v1(size_t index);

#ifdef __cplusplus
}
#endif

#endif
