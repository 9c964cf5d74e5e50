/* Whole groups, with the backend as a hop. */
#include "group/placement.h"
#include "xdp/device.h"

TestSuite(groups, .init = require_bpf, .fini = team_close, .timeout = 120);

Test(groups, integer_sums_run_in_the_switch_and_the_rest_on_the_hosts) {
  struct random random = {1};
  team_open((struct team_options){AT_SWITCH, .ranks = 3, .root_backend = "xdp"});
  for (ask_type type = ASK_TYPE_I8; type <= ASK_TYPE_F64; type++)
    for (ask_reduction each = ASK_REDUCE_SUM; each <= ASK_REDUCE_AVERAGE; each++)
      cr_assert_eq(
          is_reduced_in_switch(CALL(.type = type, .reduction = each, .count = 2501), &random),
          type <= ASK_TYPE_U64 && (each == ASK_REDUCE_SUM || each == ASK_REDUCE_AVERAGE));
  cr_assert_eq(team_info(0).chunk_size, XDP_LARGEST_CHUNK);
}

Test(groups, it_may_be_the_root_above_leaves_for_several_laps) {
  struct random random = {2};
  team_open((struct team_options){AT_LEAVES, .ranks = 5, .root_backend = "xdp"});
  cr_assert(is_reduced_in_switch(CALL(ASK_REDUCE_TO_ROOT, ASK_TYPE_I16, .count = 5000, .root = 3),
                                 &random));
  uint64_t lap = 2 * team_info(0).slots * team_info(0).chunk_size / 8;
  cr_assert(is_reduced_in_switch(
      CALL(.type = ASK_TYPE_I64, .reduction = ASK_REDUCE_AVERAGE, .count = 2 * lap + 1), &random));
}
