#include "group/exact.h"
#include "group/oracle.h"
#include "group/team.h"

TestSuite(fixed_point, .fini = team_close, .timeout = 300);

enum { BLOCK = ASK_FIXED_POINT_BLOCK };
enum trial {
  PLAIN,
  SUBNORMAL,
  HUGE_AND_TINY,
  ZEROS,
  FULL,
  LOWEST,
  ANY_SCALE,
  ONE_RANK,
  NOT_FINITE
};
enum { FINITE_COUNT = NOT_FINITE * BLOCK - 3, WHOLE_COUNT = NOT_FINITE * BLOCK + 201 };

/* Magnitudes are below 2^top, and the smallest is 2^bottom. */
static const struct range {
  int digits, top, bottom;
} ranges[] = {[ASK_TYPE_F16] = {11, 16, -24},
              [ASK_TYPE_BF16] = {8, 128, -133},
              [ASK_TYPE_F32] = {24, 128, -149},
              [ASK_TYPE_F64] = {53, 1024, -1074}};

static double largest_below(int power, struct range range) {
  return ldexp(1 - ldexp(1, -range.digits), power);
}

static double draw(enum trial trial, struct range range, uint32_t rank, struct random *random) {
  static const double odd[] = {INFINITY, -INFINITY, NAN};
  double unit = ldexp((double)(int64_t)random_word(random), -63) * 0.99;
  int any_power = range.bottom + (int)random_below(random, range.top - range.bottom);
  switch (trial) {
  case SUBNORMAL:
    return ldexp(unit, range.bottom + 6);
  case HUGE_AND_TINY:
    return ldexp(unit, random_percent(random, 50) ? range.top : range.bottom + 3);
  case ZEROS:
    return 0 * unit;
  case FULL:
    return largest_below(3, range);
  case LOWEST:
    return -largest_below(range.top, range);
  case ANY_SCALE:
    return ldexp(unit, any_power);
  case ONE_RANK:
    return rank == team.ranks - 1 ? 1000 * unit : unit / 1000;
  default:
    return trial == NOT_FINITE && random_percent(random, 20) ? RANDOM_FROM(random, odd) : unit;
  }
}

/* Each block is one trial. */
static void draw_calls(ask_call_options *calls, ask_call_options shape, uint64_t seed) {
  struct random random = {seed};
  size_t size = ask_type_size(shape.type);
  for (uint32_t rank = 0; rank < team.ranks; rank++) {
    uint8_t *in = team_allocate(shape.count * size);
    for (size_t i = 0; i < shape.count; i++)
      put_float(in + i * size, shape.type,
                draw(i / BLOCK % (NOT_FINITE + 1), ranges[shape.type], rank, &random));
    calls[rank] = shape;
    calls[rank].fixed_point = true;
    calls[rank].in = in;
    calls[rank].out = team_allocate(shape.count * size);
  }
}

static double element(const ask_call_options *call, const void *array, size_t i) {
  return get_float((const uint8_t *)array + i * ask_type_size(call->type), call->type);
}

static double largest_in_block(const ask_call_options *calls, size_t first) {
  double largest = 0;
  for (uint32_t rank = 0; rank < team.ranks; rank++)
    for (size_t i = first; i < first + BLOCK && i < calls->count; i++)
      if (isfinite(element(calls, calls[rank].in, i)))
        largest = fmax(largest, fabs(element(calls, calls[rank].in, i)));
  return largest;
}

/* Whether the result is not too far from the exact one on this side, which is 1 or -1. An infinity
 * stands for whatever is beyond the largest number. */
static bool is_within_bound(const ask_call_options *calls, size_t i, double result, double largest,
                            int side) {
  struct range range = ranges[calls->type];
  int ranks = (int)team.ranks, divisor = calls->reduction == ASK_REDUCE_AVERAGE ? ranks : 1;
  if (result * side == -INFINITY)
    return true;
  if (isinf(result))
    result = side * largest_below(range.top, range);
  double last_place = ldexp(1, range.bottom);
  if (result != 0)
    last_place = fmax(last_place, ldexp(1, ilogb(result) + 1 - range.digits));
  struct exact slack = {0};
  exact_add(&slack, largest, ranks * ranks, -30);
  exact_add(&slack, last_place, divisor, 0);
  exact_add(&slack, result, -side * divisor, 0);
  for (uint32_t rank = 0; rank < team.ranks; rank++)
    exact_add(&slack, element(calls, calls[rank].in, i), side, 0);
  return !exact_is_negative(&slack);
}

static bool is_right(const ask_call_options *calls, size_t i, double result, double largest) {
  double not_finite = 0;
  for (uint32_t rank = 0; rank < team.ranks; rank++)
    if (!isfinite(element(calls, calls[rank].in, i)))
      not_finite += element(calls, calls[rank].in, i);
  if (isnan(not_finite) || isnan(result))
    return isnan(not_finite) && isnan(result);
  if (not_finite != 0 || largest == 0)
    return result == not_finite;
  return is_within_bound(calls, i, result, largest, 1) &&
         is_within_bound(calls, i, result, largest, -1);
}

static void assert_right(const ask_call_options *calls, const void *out) {
  double largest = 0;
  for (size_t i = 0; i < calls->count; i++) {
    largest = i % BLOCK ? largest : largest_in_block(calls, i);
    if (!is_right(calls, i, element(calls, out, i), largest))
      cr_assert_fail("%s of %s, %u ranks: element %zu is %a", ask_reduction_name(calls->reduction),
                     ask_type_name(calls->type), team.ranks, i, element(calls, out, i));
  }
}

static void assert_all_right(const ask_call_options *calls) {
  assert_right(calls, calls->out);
  for (uint32_t rank = 1; rank < team.ranks; rank++)
    cr_assert_arr_eq(calls[rank].out, calls->out, calls->count * ask_type_size(calls->type));
}

Test(fixed_point, the_bound_holds_on_hard_inputs) {
  static const uint32_t sizes[] = {1, 2, 3, 7, 8};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    team_open((struct team_options){IN_ONE_CONTEXT, .ranks = sizes[i]});
    for (ask_type type = ASK_TYPE_F16; type <= ASK_TYPE_F64; type++) {
      for (unsigned way = 0; way < 4; way++) {
        ask_call_options calls[MOST_RANKS];
        draw_calls(calls,
                   CALL(.type = type, .reduction = way % 2 ? ASK_REDUCE_AVERAGE : ASK_REDUCE_SUM,
                        .count = way / 2 ? WHOLE_COUNT : FINITE_COUNT),
                   way);
        team_run(calls);
        assert_all_right(calls);
      }
    }
    team_close();
  }
}

Test(fixed_point, every_venue_algorithm_and_chunk_size_gives_the_same_bits) {
  static float first[WHOLE_COUNT];
  for (unsigned way = 0; way < VENUES + 2; way++) {
    bool is_narrow = way >= VENUES;
    enum venue venue = !is_narrow ? way : way == VENUES ? AT_SWITCH : AT_LEAVES;
    team_open((struct team_options){venue, .ranks = 5, .root_backend = is_narrow ? NARROW : NULL});
    ask_call_options calls[MOST_RANKS];
    draw_calls(calls, CALL(.type = ASK_TYPE_F32, .count = WHOLE_COUNT, .algorithm = way % 4), 1);
    for (uint32_t rank = 0; way && rank < team.ranks; rank++)
      calls[rank].out = (void *)calls[rank].in;
    team_run(calls);
    if (!way)
      assert_right(calls, memcpy(first, calls->out, sizeof first));
    for (uint32_t rank = 0; rank < team.ranks; rank++)
      cr_assert_arr_eq(calls[rank].out, first, sizeof first, "way %u", way);
    cr_assert_eq(team_info(0).calls_on_hosts, has_no_switch(venue));
    team_close();
  }
}

/* The surveys share the hosts with the calls in floating point. */
Test(fixed_point, calls_of_both_kinds_may_be_posted_in_opposite_orders) {
  enum { CALLS = 8, RANKS = 3 };
  static const char *const tags[CALLS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
  team_open((struct team_options){AT_SWITCH, .ranks = RANKS, .root_backend = NARROW});
  ask_call_options calls[CALLS][MOST_RANKS];
  ask_call *started[RANKS][CALLS];
  for (size_t i = 0; i < CALLS; i++)
    draw_calls(calls[i], CALL(.type = ASK_TYPE_F64, .count = i % 2 ? 99 : 700 * i, .tag = tags[i]),
               i);
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    for (size_t turn = 0; turn < CALLS; turn++) {
      size_t i = rank % 2 ? CALLS - 1 - turn : turn;
      calls[i][rank].fixed_point = i % 2 == 0;
      started[rank][i] = team_start(rank, calls[i][rank]);
    }
  }
  for (uint32_t rank = 0; rank < RANKS; rank++)
    for (size_t i = 0; i < CALLS; i++)
      team_finish(rank, started[rank][i]);
  for (size_t i = 0; i < CALLS; i++)
    assert_all_right(calls[i]);
  cr_assert_eq(team_info(0).calls_on_hosts, CALLS / 2);
}

Test(fixed_point, only_the_root_needs_a_buffer_for_the_result) {
  team_open((struct team_options){AT_LEAVES, .ranks = 3});
  ask_call_options calls[MOST_RANKS] = {0};
  draw_calls(calls, CALL(ASK_REDUCE_TO_ROOT, ASK_TYPE_BF16, .count = WHOLE_COUNT, .root = 1), 1);
  calls[0].out = calls[2].out = NULL;
  team_run(calls);
  assert_right(calls, calls[1].out);
}

Test(fixed_point, other_calls_are_refused) {
  const ask_call_options calls[] = {
      CALL(.type = ASK_TYPE_I32), CALL(.type = ASK_TYPE_F32, .reduction = ASK_REDUCE_MAX),
      CALL(ASK_SPARSE_ALLREDUCE, ASK_TYPE_F32), CALL(ASK_BROADCAST, ASK_TYPE_F32),
      CALL(.type = ASK_TYPE_F32, .kernel = "argmax", .element_size = 8)};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
    team_open((struct team_options){IN_ONE_CONTEXT, .ranks = 1});
    ask_call_options call = calls[i];
    call.fixed_point = true;
    cr_assert_eq(ask_call_run(team.groups[0], &call), ASK_ERROR_USAGE);
    assert_rank_fails(0, ASK_ERROR_USAGE, "fixed point is only for");
    team_close();
  }
}

Test(fixed_point, ranks_must_agree_on_it) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2});
  ask_call *call = team_start(0, CALL(.type = ASK_TYPE_F32, .fixed_point = true));
  cr_assert_eq(ask_call_run(team.groups[1], &CALL(.type = ASK_TYPE_F32)), ASK_ERROR_REFUSED);
  cr_assert_eq(ask_call_wait(call), ASK_ERROR_REFUSED);
  ask_call_close(call);
  assert_rank_fails(0, ASK_ERROR_REFUSED, "rank 0 has fixed point");
  assert_rank_fails(1, ASK_ERROR_REFUSED, "rank 1 has floating point");
}
