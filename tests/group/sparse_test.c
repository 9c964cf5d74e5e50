#include "group/oracle.h"
#include "group/team.h"

TestSuite(sparse, .fini = team_close, .timeout = 300);

/* One index in `odds` of each rank is given, but one in `hot_odds` in a stretch in the middle. */
struct scatter {
  uint64_t length, odds, hot_length, hot_odds;
};

static void draw_pairs(ask_call_options *call, struct scatter scatter, struct random *random) {
  uint64_t most = 4 * (scatter.length / scatter.odds + scatter.hot_length) + 64;
  uint64_t *indices = team_allocate(8 * most), hot = scatter.length / 3;
  size_t size = ask_type_size(call->type);
  uint8_t *values = team_allocate(most * size);
  for (uint64_t index = 0; call->pairs < most; index++) {
    bool is_hot = index >= hot && index < hot + scatter.hot_length;
    uint64_t next =
        index + random_word(random) % (2 * (is_hot ? scatter.hot_odds : scatter.odds) - 1);
    index = index < hot && next > hot && scatter.hot_length ? hot : next;
    if (index >= scatter.length)
      break;
    element_draw(values + call->pairs * size, call->type, random);
    indices[call->pairs++] = index;
  }
  call->indices = indices;
  call->in = values;
}

static void assert_union(const ask_call_options *calls, ask_sparse_result result) {
  uint64_t at[MOST_RANKS] = {0}, wrong = 0;
  size_t size = ask_type_size(calls->type);
  for (uint64_t i = 0; i < result.pairs; i++) {
    const void *elements[MOST_RANKS];
    size_t count = 0;
    for (uint32_t rank = 0; rank < team.ranks; rank++)
      if (at[rank] < calls[rank].pairs && calls[rank].indices[at[rank]] == result.indices[i])
        elements[count++] = (const uint8_t *)calls[rank].in + at[rank]++ * size;
    wrong += !count || !element_is_right((const uint8_t *)result.values + i * size, elements, count,
                                         team.ranks, calls->type, calls->reduction);
  }
  for (uint32_t rank = 0; rank < team.ranks; rank++)
    wrong += calls[rank].pairs - at[rank];
  cr_assert_eq(wrong, 0, "%s of %s", ask_reduction_name(calls->reduction),
               ask_type_name(calls->type));
}

static void check_sparse(struct scatter scatter, struct random *random) {
  ask_call_options shape =
      CALL(.collective = ASK_SPARSE_ALLREDUCE, .count = scatter.length, .wrap = true,
           .type = 1 + random_word(random) % ASK_TYPE_F64,
           .reduction = random_word(random) % ASK_REDUCE_AND, .algorithm = random_word(random) % 4);
  ask_call_options options[MOST_RANKS];
  ask_call *calls[MOST_RANKS], *barriers[MOST_RANKS];
  uint32_t ranks = team.ranks;
  for (uint32_t rank = 0; rank < ranks; rank++) {
    options[rank] = shape;
    if (rank != 3)
      draw_pairs(&options[rank], scatter, random);
    calls[rank] = team_start(rank, options[rank]);
    barriers[rank] = team_start(rank, CALL(.collective = ASK_BARRIER));
  }
  for (uint32_t rank = 0; rank < ranks; rank++) {
    ask_sparse_result result = {.size = sizeof result};
    cr_assert_eq(ask_call_result(calls[rank], &result), ASK_OK, "%s",
                 ask_group_error(team.groups[rank]));
    assert_union(options, result);
    ask_call_close(calls[rank]);
    team_finish(rank, barriers[rank]);
  }
}

Test(sparse, any_density_and_skew_gives_the_union) {
  static const struct scatter scatters[] = {{0, 1, 0, 1},
                                            {1, 1, 0, 1},
                                            {1000, 100000, 0, 1},
                                            {20000, 1, 0, 1},
                                            {100000, 3, 0, 1},
                                            {3000000, 500, 0, 1},
                                            {3000000, 900, 5000, 1},
                                            {900000, 40, 70000, 9},
                                            {ASK_MAX_SPARSE_LENGTH, 1 << 22, 3000, 2}};
  struct random random = {1};
  for (enum venue venue = 0; venue < VENUES; venue++) {
    team_open((struct team_options){venue, .ranks = 5 - venue % 5});
    for (size_t i = 0; i < 3 * sizeof scatters / sizeof *scatters; i++)
      check_sparse(scatters[i / 3], &random);
    team_close();
  }
}

Test(sparse, floats_meet_in_the_trees_pairs_wherever_they_are_summed) {
  enum { RANKS = 4, PAIRS = 5000 };
  static uint64_t indices[PAIRS];
  static float values[RANKS][PAIRS], sums[PAIRS];
  struct random random = {1};
  for (size_t i = 0; i < PAIRS; i++) {
    indices[i] = (i ? indices[i - 1] : 0) + 1 + random_below(&random, 200);
    for (size_t rank = 0; rank < RANKS; rank++)
      values[rank][i] = (float)(int32_t)random_word(&random);
    sums[i] = (values[0][i] + values[1][i]) + (values[2][i] + values[3][i]);
  }
  for (const enum venue *venue = (enum venue[]){AT_SWITCH, ON_HOSTS, ON_ONE_HOST, VENUES};
       *venue < VENUES; venue++) {
    team_open((struct team_options){*venue, .ranks = RANKS});
    ask_call *calls[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++)
      calls[rank] = team_start(rank, CALL(ASK_SPARSE_ALLREDUCE, ASK_TYPE_F32, .count = 1 << 20,
                                          .in = values[rank], .indices = indices, .pairs = PAIRS));
    for (uint32_t rank = 0; rank < RANKS; rank++) {
      ask_sparse_result result = {.size = sizeof result};
      cr_assert(ask_call_result(calls[rank], &result) == ASK_OK && result.pairs == PAIRS);
      cr_assert_arr_eq(result.values, sums, sizeof sums);
      ask_call_close(calls[rank]);
    }
    team_close();
  }
}
