#include "group/team.h"
#include "support/random.h"

TestSuite(kernels, .fini = team_close, .timeout = 120);

enum { COUNT = 5000, RANKS = 5 };

struct candidate {
  float value;
  uint32_t index;
};

static void check_argmax(ask_algorithm algorithm) {
  static struct candidate arrays[RANKS][COUNT];
  ask_call_options calls[RANKS];
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    for (uint32_t i = 0; i < COUNT; i++)
      arrays[rank][i] = (struct candidate){rank >= i % RANKS ? (float)i : -1.0F, rank};
    calls[rank] = CALL(.kernel = "argmax", .algorithm = algorithm, .element_size = 8,
                       .count = COUNT, .in = arrays[rank], .out = arrays[rank]);
  }
  team_run(calls);
  size_t wrong = 0;
  for (uint32_t i = 0; i < COUNT; i++)
    wrong += arrays[i % 3][i].value != (float)i || arrays[i % 3][i].index != i % RANKS;
  cr_assert_eq(wrong, 0);
}

Test(kernels, run_in_the_switch_that_has_loaded_them) {
  team_open((struct team_options){AT_LEAVES, RANKS, .switch_kernels = ORDERED ":" ARGMAX});
  check_argmax(ASK_ALGORITHM_SHARED_BUFFER);
  cr_assert_eq(team_info(0).calls_on_hosts, 0);
}

Test(kernels, run_on_the_hosts_if_the_switch_lacks_them) {
  team_open((struct team_options){AT_LEAVES, RANKS, .rank_kernels = ARGMAX});
  check_argmax(ASK_ALGORITHM_DEFAULT);
  cr_assert_eq(team_info(0).calls_on_hosts, 1);
}

static void check_order(void) {
  static uint64_t maps[RANKS][COUNT][2], expected[COUNT];
  struct random random = {1};
  ask_call_options calls[RANKS];
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    for (size_t i = 0; i < COUNT; i++) {
      maps[rank][i][0] = random_word(&random);
      maps[rank][i][1] = random_word(&random);
      expected[i] = maps[rank][i][0] * (rank ? expected[i] : 1) + maps[rank][i][1];
    }
    calls[rank] = CALL(.kernel = "compose", .element_size = 16, .count = COUNT, .in = maps[rank],
                       .out = maps[rank]);
  }
  team_run(calls);
  size_t wrong = 0;
  for (size_t i = 0; i < COUNT; i++)
    wrong += maps[2][i][0] + maps[2][i][1] != expected[i];
  cr_assert_eq(wrong, 0);
}

Test(kernels, meet_the_ranks_in_order_in_the_tree) {
  team_open((struct team_options){ON_THREADS, RANKS, .switch_kernels = ORDERED});
  check_order();
}

Test(kernels, keep_the_order_on_the_hosts_if_the_leaves_interleave_the_ranks) {
  team_open(
      (struct team_options){AT_LEAVES, RANKS, .switch_kernels = ORDERED, .rank_kernels = ORDERED});
  check_order();
  cr_assert_eq(team_info(0).calls_on_hosts, 1);
}

Test(kernels, are_refused_where_nobody_can_keep_the_order) {
  team_open((struct team_options){AT_LEAVES, RANKS, .switch_kernels = ORDERED});
  ask_call *calls[RANKS];
  int starts[RANKS]; /* A later rank may have heard of the refusal already. */
  for (uint32_t rank = 0; rank < RANKS; rank++)
    starts[rank] = ask_call_start(&calls[rank], team.groups[rank],
                                  &CALL(.kernel = "compose", .element_size = 16));
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    cr_assert_eq(starts[rank] ? starts[rank] : ask_call_wait(calls[rank]), ASK_ERROR_REFUSED);
    ask_call_close(calls[rank]);
    assert_rank_fails(rank, ASK_ERROR_REFUSED, "give each leaf consecutive ranks");
  }
}

static void assert_refused(const char *name, uint32_t element_size, const char *cause) {
  team_open((struct team_options){AT_SWITCH, 1, .switch_kernels = ARGMAX});
  cr_assert_eq(ask_call_run(team.groups[0], &CALL(.kernel = name, .element_size = element_size)),
               ASK_ERROR_REFUSED);
  assert_rank_fails(0, ASK_ERROR_REFUSED, cause);
  team_close();
}

Test(kernels, that_are_missing_or_of_another_size_are_named) {
  assert_refused("argmin", 8, "has loaded a kernel \"argmin\"");
  assert_refused("argmax", 12, "\"argmax\" with elements of 12 bytes");
}

Test(kernels, in_a_bad_module_fail_the_context) {
  const char *const cases[][2] = {{"absent.so", "./absent.so: cannot open"},
                                  {ARGMAX ":" ARGMAX, "clashes with \"argmax\""}};
  for (size_t i = 0; i < 2; i++) {
    ask_context *context;
    cr_assert_lt(ask_context_open(&context, CONTEXT(.kernels = cases[i][0])), 0);
    cr_assert(strstr(ask_context_error(context), cases[i][1]), "%s", ask_context_error(context));
    ask_context_close(context);
  }
}
