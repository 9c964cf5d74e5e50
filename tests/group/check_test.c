/* Overflow, averages whose sums do not fit, and switches that miscompute. */
#include "group/oracle.h"
#include "group/team.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

TestSuite(checks, .fini = team_close, .timeout = 300);

enum { RANKS = 3, COUNT = 40000, GAP = 3 };

static ask_call_options calls[RANKS];
static uint8_t *inputs[RANKS];
static struct random draws = {1};

static void *input_at(uint32_t rank, size_t i) {
  return inputs[rank] + i * ask_type_size(calls->type);
}

static bool is_sparse(void) {
  return calls->collective == ASK_SPARSE_ALLREDUCE;
}

/* Sums and products of these fit, unless they may have any size. A sparse call gives every third
 * index. */
static void draw(ask_call_options shape, bool any_size) {
  static uint64_t indices[COUNT];
  size_t size = ask_type_size(shape.type);
  for (size_t i = 0; i < COUNT; i++)
    indices[i] = GAP * i;
  shape.count = shape.collective == ASK_SPARSE_ALLREDUCE ? GAP * COUNT : COUNT;
  shape.indices = indices;
  shape.pairs = COUNT;
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    calls[rank] = shape;
    inputs[rank] = team_allocate(COUNT * size);
    for (size_t i = 0; i < COUNT; i++) {
      if (shape.type >= ASK_TYPE_F16)
        put_float(input_at(rank, i), shape.type, (double)random_below(&draws, 9) - 4);
      else if (any_size)
        element_draw(input_at(rank, i), shape.type, &draws);
      else if (shape.reduction == ASK_REDUCE_PRODUCT)
        memcpy(input_at(rank, i), &(uint64_t){random_below(&draws, 5)}, size);
      else
        element_draw_small(input_at(rank, i), shape.type, RANKS, &draws);
    }
  }
}

static void put(size_t i, const int64_t values[RANKS]) {
  for (uint32_t rank = 0; rank < RANKS; rank++)
    memcpy(input_at(rank, i), &values[rank], ask_type_size(calls->type));
}

/* In place, so that a result that is taken too soon spoils its input. */
static void start(ask_call *started[RANKS]) {
  size_t size = COUNT * ask_type_size(calls->type);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    calls[rank].in = calls[rank].out = memcpy(team_allocate(size), inputs[rank], size);
    started[rank] = team_start(rank, calls[rank]);
  }
}

static void assert_result_is_right(uint32_t rank, ask_call *call) {
  ask_sparse_result sparse = {.size = sizeof sparse};
  const uint8_t *result = calls[rank].out;
  if (is_sparse()) {
    cr_assert(!ask_call_result(call, &sparse) && sparse.pairs == COUNT);
    cr_assert_arr_eq(sparse.indices, calls->indices, COUNT * sizeof *sparse.indices);
    result = sparse.values;
  }
  size_t wrong = 0;
  for (size_t i = 0; i < COUNT; i++) {
    const void *elements[] = {input_at(0, i), input_at(1, i), input_at(2, i)};
    wrong += !element_is_right(result + i * ask_type_size(calls->type), elements, RANKS, RANKS,
                               calls->type, calls->reduction);
  }
  cr_assert_eq(wrong, 0, "%zu wrong in collective %d, the %s of %s", wrong, calls->collective,
               ask_reduction_name(calls->reduction), ask_type_name(calls->type));
}

static void assert_right(void) {
  ask_call *started[RANKS];
  start(started);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    cr_assert_eq(ask_call_wait(started[rank]), ASK_OK, "%s", ask_group_error(team.groups[rank]));
    if (calls->collective != ASK_REDUCE_TO_ROOT || rank == calls->root)
      assert_result_is_right(rank, started[rank]);
    ask_call_close(started[rank]);
  }
}

static void assert_all_fail(int status, const char *words) {
  ask_call *started[RANKS];
  start(started);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    cr_assert_eq(ask_call_wait(started[rank]), status, "rank %u, where %s", rank, words);
    ASSERT_CONTAINS(ask_group_error(team.groups[rank]), words);
    ask_call_close(started[rank]);
  }
  team_close();
}

static const ask_collective reducing[] = {ASK_ALLREDUCE, ASK_REDUCE_TO_ROOT, ASK_SPARSE_ALLREDUCE};

static int64_t highest_of(ask_type type) {
  return (int64_t)(UINT64_MAX >> (64 - 8 * ask_type_size(type) + type % 2));
}

/* What just fits comes first, also where a partial result does not. */
static void put_edges(ask_type type, ask_reduction reduction) {
  int64_t highest = highest_of(type), lowest = type % 2 ? -highest - 1 : 0;
  bool is_sum = reduction == ASK_REDUCE_SUM;
  put(10, is_sum ? (int64_t[]){highest - 1, 0, 1} : (int64_t[]){highest, highest, 0});
  if (type % 2)
    put(11, is_sum ? (int64_t[]){lowest, lowest / 2, -(lowest / 2)} : (int64_t[]){lowest, -1, -1});
}

Test(checks, an_overflow_fails_every_rank_with_its_first_index) {
  unsigned turn = 0;
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_U64; type++) {
    for (unsigned each = 0; each < 6; each++, turn++) {
      ask_reduction reduction = each % 2 ? ASK_REDUCE_PRODUCT : ASK_REDUCE_SUM;
      team_open((struct team_options){(turn + turn / 6) % VENUES, .ranks = RANKS});
      draw(CALL(.collective = reducing[each / 2], .type = type, .reduction = reduction, .root = 1),
           false);
      put_edges(type, reduction);
      assert_right();

      int64_t highest = highest_of(type), half = (int64_t)((uint64_t)highest / 2 + 1);
      size_t first = 12 + random_below(&draws, COUNT / 2);
      put(first, each % 2 ? (int64_t[]){half, 1, 2} : (int64_t[]){highest, 0, 1});
      /* In a plain sum of the elements, this would make up for it. */
      put(first + 1, type % 2 ? (int64_t[]){-highest - 1, each % 2, -1} : (int64_t[]){0, 0, 0});
      put(COUNT - 1, (int64_t[]){highest, highest, highest});
      for (uint32_t rank = 0; rank < RANKS; rank++)
        calls[rank].wrap = true;
      assert_right();

      char words[80];
      snprintf(words, sizeof words, "the %s at index %zu does not fit %s",
               ask_reduction_name(reduction), first * (is_sparse() ? GAP : 1), ask_type_name(type));
      for (uint32_t rank = 0; rank < RANKS; rank++)
        calls[rank].wrap = false;
      assert_all_fail(ASK_ERROR_OVERFLOW, words);
    }
  }
}

Test(checks, ranks_must_agree_on_wrapping) {
  team_open((struct team_options){AT_SWITCH, .ranks = RANKS});
  draw(CALL(.type = ASK_TYPE_I32), false);
  calls[2].wrap = true;
  assert_all_fail(ASK_ERROR_REFUSED, "disagree on the wrapping");
}

static void put_largest_floats(ask_type type) {
  double largest = type == ASK_TYPE_F64 ? DBL_MAX
                   : type == ASK_TYPE_F32
                       ? FLT_MAX
                       : half_to_double(type == ASK_TYPE_F16 ? 0x7BFF : 0x7F7F, type);
  double high = ldexp(1, ilogb(largest));
  double smallest = type == ASK_TYPE_F64   ? DBL_TRUE_MIN
                    : type == ASK_TYPE_F32 ? FLT_TRUE_MIN
                                           : half_to_double(1, type);
  const double rows[][RANKS] = {{largest, largest, largest}, {smallest, smallest, smallest},
                                {-high, -high, high / 2},    {high, high, -INFINITY},
                                {high, NAN, high},           {INFINITY, 1, 1}};
  for (size_t i = 0; i < 2 * sizeof rows / sizeof *rows; i++)
    for (uint32_t rank = 0; rank < RANKS; rank++)
      put_float(input_at(rank, i / 2 + i % 2 * (COUNT - 100) + 7), type, rows[i / 2][rank]);
}

Test(checks, an_average_is_right_whatever_its_sum) {
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = RANKS});
    for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_F64; type++) {
      draw(CALL(.collective = reducing[(type + venue) % 3], .type = type,
                .reduction = ASK_REDUCE_AVERAGE, .root = 2),
           true);
      uint64_t on_hosts = team_info(0).calls_on_hosts;
      if (type >= ASK_TYPE_F16)
        put_largest_floats(type);
      assert_right();
      cr_assert(type < ASK_TYPE_F16 || has_no_switch(venue) ||
                team_info(0).calls_on_hosts == on_hosts);
    }
    /* None of that was the switch's fault. */
    uint64_t on_hosts = team_info(0).calls_on_hosts;
    draw(CALL(.type = ASK_TYPE_I32), false);
    assert_right();
    cr_assert_eq(team_info(0).calls_on_hosts, on_hosts + (has_no_switch(venue)));
    team_close();
  }
}

Test(checks, a_sound_switch_keeps_every_call_that_can_be_checked) {
  team_open((struct team_options){AT_LEAVES, .ranks = RANKS});
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_U64; type++) {
    /* Some sums of the small types are 0, which the hosts confirm in a sparse call. */
    for (size_t each = 0; each < (type < ASK_TYPE_I32 ? 2U : 3U); each++) {
      draw(CALL(.collective = reducing[each], .type = type), false);
      assert_right();
    }
    draw(CALL(.type = type, .wrap = true), true);
    assert_right();
  }
  cr_assert_eq(team_info(0).calls_on_hosts, 0);
}

static void open_faulty(const char *fault, enum venue venue) {
  setenv("POOL_FAULT", fault, true); // NOLINT(concurrency-mt-unsafe): no switch is running.
  team_open((struct team_options){venue, RANKS, .root_backend = FAULTY});
}

static void assert_mended(const char *fault, ask_call_options shape, bool any_size) {
  open_faulty(fault, shape.type == ASK_TYPE_U16 ? AT_LEAVES : AT_SWITCH);
  draw(shape, any_size);
  assert_right();
  cr_assert_eq(team_info(shape.root).calls_on_hosts, 1, "%s: %s of %s", fault,
               ask_reduction_name(shape.reduction), ask_type_name(shape.type));
  team_close();
}

Test(checks, the_hosts_mend_what_a_switch_gets_wrong) {
  static const ask_reduction reductions[] = {ASK_REDUCE_SUM, ASK_REDUCE_AVERAGE, ASK_REDUCE_MIN,
                                             ASK_REDUCE_MAX, ASK_REDUCE_AND,     ASK_REDUCE_OR,
                                             ASK_REDUCE_XOR};
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_U64; type++) {
    for (size_t i = 0; i < sizeof reductions / sizeof *reductions; i++)
      assert_mended("flips a bit",
                    CALL(.collective = reducing[(i + type) % 2], .type = type,
                         .reduction = reductions[i], .algorithm = i % 4, .root = 1),
                    i > 1);
    assert_mended("flips a bit", CALL(.type = type, .wrap = true), true);
    assert_mended("loses a chunk", CALL(.type = type, .wrap = type % 2), type % 2);
  }
  assert_mended("flips two signs", CALL(.type = ASK_TYPE_I32), false);
  assert_mended("takes the minimum", CALL(.type = ASK_TYPE_I32, .reduction = ASK_REDUCE_MAX), true);
  assert_mended("flips a bit", CALL(.type = ASK_TYPE_F32, .fixed_point = true), false);
}

Test(checks, wrap_weakens_the_check_only_where_values_are_large) {
  open_faulty("flips two signs", AT_SWITCH);
  draw(CALL(.type = ASK_TYPE_I32, .wrap = true), false);
  for (int64_t i = 0; i < COUNT; i++)
    put((size_t)i, (int64_t[]){i, -2 * i, 7});
  assert_right();
}

Test(checks, a_faulty_switch_gets_no_more_calls) {
  open_faulty("flips a bit", AT_SWITCH);
  draw(CALL(.type = ASK_TYPE_I32), false);
  assert_right();
  draw(CALL(.type = ASK_TYPE_F32), false);
  assert_right();
  cr_assert_eq(team_info(0).calls_on_hosts, 2);
}

/* Ranks 1 and 2 give these values at index 2, and all give 10 at index 5. */
static void assert_pairs_come_from_hosts(const char *fault, int32_t one, int32_t other) {
  open_faulty(fault, AT_SWITCH);
  int32_t values[RANKS][2] = {{0, 10}, {one, 10}, {other, 10}};
  const uint64_t indices[] = {2, 5};
  ask_call *started[RANKS];
  for (uint32_t rank = 0; rank < RANKS; rank++)
    started[rank] = team_start(rank, CALL(.collective = ASK_SPARSE_ALLREDUCE, .type = ASK_TYPE_I32,
                                          .count = 9, .indices = indices + !rank,
                                          .pairs = rank ? 2 : 1, .in = values[rank] + !rank));
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    ask_sparse_result result = {.size = sizeof result};
    cr_assert(!ask_call_result(started[rank], &result) && result.pairs == 2);
    cr_assert_arr_eq(result.indices, indices, sizeof indices);
    cr_assert_arr_eq(result.values, ((int32_t[]){one + other, 30}), 8);
    ask_call_close(started[rank]);
  }
  cr_assert_eq(team_info(0).calls_on_hosts, 1);
  team_close();
}

Test(checks, a_sparse_sum_is_mended) {
  assert_pairs_come_from_hosts("flips in every chunk", 1, 4);
}

Test(checks, a_sparse_zero_is_left_to_the_hosts_since_a_digest_cannot_see_it) {
  assert_pairs_come_from_hosts("moves an index", 4, -4);
  assert_pairs_come_from_hosts("none", 4, 0);
}

Test(checks, a_rank_asks_again_for_a_spoilt_copy) {
  open_faulty("spoils first copies", AT_SWITCH);
  for (size_t each = 0; each < 3; each++) {
    draw(CALL(.collective = reducing[each], .type = ASK_TYPE_I32), false);
    assert_right();
  }
  cr_assert_eq(team_info(0).calls_on_hosts, 0);
}

static void assert_ends_group(const char *fault, ask_call_options shape) {
  ask_call *started[RANKS];
  open_faulty(fault, AT_SWITCH);
  draw(shape, false);
  start(started);
  cr_assert_eq(ask_call_wait(started[0]), ASK_ERROR_CORRUPT, "%s", fault);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    if (ask_call_wait(started[rank]) == ASK_OK && shape.collective == ASK_ALLREDUCE)
      assert_result_is_right(rank, started[rank]);
    ask_call_close(started[rank]);
    assert_rank_fails(rank, ASK_ERROR_CORRUPT, "is faulty");
    ASSERT_CONTAINS(ask_group_error(team.groups[rank]), switch_info(team.root).address);
  }
  team_close();
}

Test(checks, what_cannot_be_mended_ends_the_group_and_names_the_switch) {
  assert_ends_group("spoils all copies", CALL(.type = ASK_TYPE_I32));
  assert_ends_group("flips in every chunk",
                    CALL(.collective = ASK_BROADCAST, .type = ASK_TYPE_F32, .root = 1));
  assert_ends_group("flips in every chunk", CALL(.type = ASK_TYPE_F32, .fixed_point = true));
  assert_ends_group("flips in every chunk",
                    CALL(.collective = ASK_SPARSE_ALLREDUCE, .type = ASK_TYPE_F32));
}
