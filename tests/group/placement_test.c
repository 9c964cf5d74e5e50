#include "group/placement.h"

TestSuite(placement, .fini = team_close, .timeout = 120);

Test(placement, a_switch_gets_only_the_reductions_that_it_offers) {
  struct random random = {1};
  for (int has_leaves = 0; has_leaves < 2; has_leaves++) {
    team_open((struct team_options){has_leaves ? AT_LEAVES : AT_SWITCH, .ranks = 4,
                                    .root_backend = NARROW});
    for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_F64; type++)
      for (ask_reduction each = ASK_REDUCE_SUM; each <= ASK_REDUCE_AVERAGE; each++)
        cr_assert_eq(
            is_reduced_in_switch(CALL(.type = type, .reduction = each, .count = 99), &random),
            each == ASK_REDUCE_SUM ? type == ASK_TYPE_I32
                                   : each == ASK_REDUCE_AVERAGE && type <= ASK_TYPE_I32);
    cr_assert(is_reduced_in_switch(CALL(ASK_REDUCE_TO_ROOT, ASK_TYPE_I32, .count = 9999), &random));
    cr_assert(team_info(0).chunk_size == 128 && team_info(0).slots == 16);
    team_close();
  }
}

Test(placement, copies_and_sparse_sums_need_full_pools) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2, .root_backend = NARROW});
  int32_t given[2] = {3, 4}, gathered[2][2];
  ask_call *calls[2];
  team_run((ask_call_options[]){
      CALL(ASK_ALLGATHER, ASK_TYPE_I32, .count = 1, .in = given, .out = gathered[0]),
      CALL(ASK_ALLGATHER, ASK_TYPE_I32, .count = 1, .in = given + 1, .out = gathered[1])});
  const uint64_t index = 5;
  for (uint32_t rank = 0; rank < 2; rank++)
    calls[rank] = team_start(rank, CALL(ASK_SPARSE_ALLREDUCE, ASK_TYPE_I32, .count = 9,
                                        .in = given + rank, .indices = &index, .pairs = 1));
  for (uint32_t rank = 0; rank < 2; rank++) {
    ask_sparse_result result = {.size = sizeof result};
    cr_assert_eq(ask_call_result(calls[rank], &result), ASK_OK);
    cr_assert(result.pairs == 1 && *(const int32_t *)result.values == 7);
    cr_assert_arr_eq(gathered[rank], given, sizeof given);
    ask_call_close(calls[rank]);
  }
  cr_assert_eq(team_info(0).calls_on_hosts, 2);
}

Test(placement, a_leaf_without_full_pools_leaves_all_to_the_hosts) {
  team_open((struct team_options){AT_LEAVES, .ranks = 4, .leaf_backend = NARROW});
  cr_assert_not(
      is_reduced_in_switch(CALL(.type = ASK_TYPE_I32, .count = 9999), &(struct random){1}));
}
