#include "group/team.h"

TestSuite(faults, .fini = team_close, .timeout = 120);

static int32_t array[16];
#define SUM(...) CALL(.type = ASK_TYPE_I32, .in = array, .out = array, __VA_ARGS__)

static void await_all(void) {
  ask_call_options barriers[MOST_RANKS];
  for (uint32_t rank = 0; rank < MOST_RANKS; rank++)
    barriers[rank] = CALL(.collective = ASK_BARRIER);
  team_run(barriers);
}

static void assert_disagreement_at(struct team_options options, ask_call_options odd,
                                   const char *const words[3]) {
  int32_t results[2][8] = {{0}};
  team_open(options);
  array[0] = 7;
  odd.out = results[1];
  ask_call *calls[] = {
      team_start(0, CALL(.type = ASK_TYPE_I32, .count = 8, .in = array, .out = results[0])),
      team_start(1, odd)};
  for (uint32_t rank = 0; rank < 2; rank++) {
    cr_assert_eq(ask_call_wait(calls[rank]), ASK_ERROR_REFUSED, "%s",
                 ask_group_error(team.groups[rank]));
    cr_assert_eq(results[rank][0], 0);
    ask_call_close(calls[rank]);
  }
  for (uint32_t i = 0; i < 3 * options.ranks; i++)
    assert_rank_fails(i / 3, ASK_ERROR_REFUSED, words[i % 3]);
  team_close();
}

/* With two ranks the chunks meet. With three, one never makes the call. */
static void assert_disagreement(ask_call_options odd, const char *aspect, const char *usual_value,
                                const char *odd_value) {
  const char *const words[] = {aspect, usual_value, odd_value};
  for (enum venue venue = 0; venue < VENUES; venue++)
    assert_disagreement_at(
        (struct team_options){venue, .ranks = 2 + (venue >= AT_LEAVES && venue != ON_ONE_HOST)},
        odd, words);
  assert_disagreement_at((struct team_options){AT_SWITCH, .ranks = 2, .root_backend = NARROW}, odd,
                         words);
}

Test(faults, every_rank_hears_both_sides_of_a_disagreement) {
  assert_disagreement(SUM(.count = 0), "length", "rank 0 has 8", "rank 1 has 0");
  assert_disagreement(CALL(.type = ASK_TYPE_F32, .count = 8, .in = array, .out = array), "type",
                      "rank 0 has i32", "rank 1 has f32");
  assert_disagreement(SUM(.count = 8, .reduction = ASK_REDUCE_MAX), "operator", "has sum",
                      "has max");
  assert_disagreement(SUM(.count = 8, .algorithm = ASK_ALGORITHM_TREE), "algorithm",
                      "has the shared buffer", "has the tree");
  assert_disagreement(SUM(.count = 8, .shape = "2x4"), "shape", "0 has no shape", "1 has 2x4");
  assert_disagreement(CALL(.collective = ASK_BARRIER), "collective", "has allreduce",
                      "has barrier");
}

Test(faults, shapes_are_compared_only_if_all_ranks_ask_for_that) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2, .ignoring_shapes = 1});
  int32_t sums[2] = {1, 2};
  team_run((ask_call_options[]){
      CALL(.type = ASK_TYPE_I32, .count = 1, .in = sums, .out = sums),
      CALL(.type = ASK_TYPE_I32, .count = 1, .in = sums + 1, .out = sums + 1, .shape = "1")});
  cr_assert(sums[0] == 3 && sums[1] == 3);
  cr_assert_eq(ask_call_run(team.groups[0], &SUM(.shape = "1")), ASK_ERROR_USAGE);
  assert_rank_fails(0, ASK_ERROR_USAGE, "needs a group with `compares_shapes`");
}

Test(faults, ranks_that_never_come_are_named) {
  team_open((struct team_options){AT_RANK_0, .ranks = 4, .absent = 2, .timeout_ms = 1500});
  for (uint32_t rank = 0; rank < 2; rank++)
    assert_rank_fails(rank, ASK_ERROR_TIMEOUT, "ranks 2, 3 of 4 never joined");
}

Test(faults, a_rank_that_never_makes_the_call_is_named) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2, .timeout_ms = 1500});
  cr_assert_eq(ask_call_run(team.groups[0], &SUM(.tag = "bias")), ASK_ERROR_TIMEOUT);
  for (uint32_t rank = 0; rank < 2; rank++)
    assert_rank_fails(rank, ASK_ERROR_TIMEOUT, "rank 1 did not make rank 0's allreduce \"bias\"");
}

Test(faults, a_rank_that_never_makes_an_untagged_call_is_named) {
  team_open((struct team_options){ON_TWO_HOSTS, .ranks = 3, .timeout_ms = 1500});
  ask_call *calls[] = {team_start(0, SUM(.count = 8)), team_start(2, SUM(.count = 8))};
  cr_assert_eq(ask_call_wait_for(calls[0], 1000), ASK_AGAIN);
  for (size_t i = 0; i < 2; i++) {
    cr_assert_eq(ask_call_wait(calls[i]), ASK_ERROR_TIMEOUT);
    ask_call_close(calls[i]);
  }
  for (uint32_t rank = 0; rank < 3; rank++)
    assert_rank_fails(rank, ASK_ERROR_TIMEOUT, "rank 1 did not make rank 0's allreduce");
}

Test(faults, a_second_comer_or_another_size_ends_the_group) {
  const char *const causes[] = {"rank 0 came twice", "disagree on their number"};
  for (uint32_t i = 0; i < 2; i++) {
    team_open((struct team_options){AT_SWITCH, .ranks = 2, .absent = 1});
    ask_group_options options = {sizeof options, .rank = i, .ranks = 2 + i,
                                 .switch_address = team.addresses[0]};
    cr_assert_eq(ask_group_open(&team.groups[team.ranks++], &options), ASK_ERROR_REFUSED);
    for (uint32_t rank = 0; rank < 2; rank++)
      assert_rank_fails(rank, ASK_ERROR_REFUSED, causes[i]);
    team_close();
  }
}

Test(faults, a_rank_that_leaves_or_cancels_is_named) {
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = 2});
    await_all();
    ask_group_close(team.groups[0]);
    team.groups[0] = NULL;
    assert_rank_fails(1, ASK_ERROR_PEER, "rank 0 has left the group");
    team_close();

    team_open((struct team_options){venue, .ranks = 2});
    await_all();
    ask_group_cancel(team.groups[0], "bored");
    assert_rank_fails(0, ASK_ERROR_CANCELLED, "bored");
    assert_rank_fails(1, ASK_ERROR_PEER, "failed: bored");
    team_close();
  }
}

Test(faults, a_call_closed_early_ends_the_group) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2});
  await_all();
  ask_call_close(team_start(0, SUM(.count = 8)));
  cr_assert_lt(ask_call_run(team.groups[1], &SUM(.tag = "other")), 0);
  assert_rank_fails(1, ASK_ERROR_PEER, "a call was closed before it ended");
}

Test(faults, a_bad_call_is_refused_by_name) {
  const struct {
    ask_call_options call;
    const char *cause;
  } cases[] = {
      {CALL(.count = 1), "no ask_type"},
      {CALL(.type = ASK_TYPE_F32, .reduction = ASK_REDUCE_XOR), "needs integers"},
      {CALL(.type = ASK_TYPE_I8, .count = 1, .in = array), "no `out`"},
      {SUM(.count = UINT64_MAX), "more than memory holds"},
      {SUM(.collective = ASK_BROADCAST, .root = 1), "the root is 1"},
      {SUM(.kernel = "big", .element_size = 257), "element_size from 1 to 256"},
      {SUM(.collective = ASK_SPARSE_ALLREDUCE, .count = 9, .pairs = 2,
           .indices = (uint64_t[]){4, 4}),
       "that of pair 1 does not"},
      {SUM(.collective = ASK_SPARSE_ALLREDUCE, .count = 9, .pairs = 1, .indices = (uint64_t[]){9}),
       "lies outside the array"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    team_open((struct team_options){IN_ONE_CONTEXT, .ranks = 1});
    cr_assert_eq(ask_call_run(team.groups[0], &cases[i].call), ASK_ERROR_USAGE);
    assert_rank_fails(0, ASK_ERROR_USAGE, cases[i].cause);
    team_close();
  }
}
