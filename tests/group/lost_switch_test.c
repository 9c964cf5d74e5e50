#include "group/oracle.h"
#include "group/team.h"

#include <math.h>

TestSuite(lost_switch, .fini = team_close, .timeout = 120);

enum { RANKS = 5, COUNT = 100000, CALLS = 12 };

static float *inputs[RANKS];

/* Of all sizes, so that the order of their sum shows. */
static void draw_inputs(void) {
  struct random random = {1};
  for (uint32_t rank = 0; rank < RANKS; rank++) {
    inputs[rank] = team_allocate(COUNT * sizeof(float));
    for (size_t i = 0; i < COUNT; i++)
      inputs[rank][i] =
          ldexpf((float)(int32_t)random_word(&random), -(int)random_below(&random, 12));
  }
}

static ask_call *start_in_place(uint32_t rank, const char *tag, float **array) {
  *array = memcpy(team_allocate(COUNT * sizeof(float)), inputs[rank], COUNT * sizeof(float));
  return team_start(
      rank, CALL(.type = ASK_TYPE_F32, .count = COUNT, .in = *array, .out = *array, .tag = tag));
}

Test(lost_switch, calls_under_way_and_later_ones_get_the_same_bits) {
  static const enum venue venues[] = {AT_SWITCH, AT_LEAVES, TWO_HOSTS_AT_SWITCH};
  for (size_t i = 0; i < sizeof venues / sizeof *venues; i++) {
    team_open((struct team_options){venues[i], .ranks = RANKS});
    draw_inputs();
    ask_call *calls[CALLS][RANKS];
    float *results[CALLS][RANKS];
    for (size_t call = 0; call < CALLS; call++) {
      for (uint32_t rank = 0; rank < RANKS; rank++)
        calls[call][rank] = start_in_place(rank, call % 3 ? NULL : "tag", &results[call][rank]);
      if (call == 0 || call == CALLS - 2)
        for (uint32_t rank = 0; rank < RANKS; rank++)
          cr_assert_eq(ask_call_wait(calls[call][rank]), ASK_OK, "%s",
                       ask_group_error(team.groups[rank]));
      if (call == CALLS / 2)
        close_switch(team.root);
    }
    for (size_t call = 0; call < CALLS; call++) {
      for (uint32_t rank = 0; rank < RANKS; rank++) {
        team_finish(rank, calls[call][rank]);
        cr_assert_arr_eq(results[call][rank], results[0][0], COUNT * sizeof(float));
      }
    }
    double sum = 0, magnitudes = 0;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
      sum += inputs[rank][COUNT - 1];
      magnitudes += fabsf(inputs[rank][COUNT - 1]);
    }
    cr_assert_leq(fabs(results[0][0][COUNT - 1] - sum), magnitudes * 1e-6);
    cr_assert(team_info(0).calls_on_hosts > 0 && team_info(0).calls_on_hosts < CALLS);
    team_close();
  }
}

Test(lost_switch, is_named_if_only_it_had_the_kernel) {
  team_open((struct team_options){AT_SWITCH, .ranks = 2, .switch_kernels = ARGMAX});
  team_run((ask_call_options[]){CALL(.collective = ASK_BARRIER), CALL(.collective = ASK_BARRIER)});
  uint64_t element = 0;
  ask_call *call = team_start(
      0, CALL(.kernel = "argmax", .element_size = 8, .count = 1, .in = &element, .out = &element));
  close_switch(team.root);
  cr_assert_eq(ask_call_wait(call), ASK_ERROR_SWITCH);
  ask_call_close(call);
  assert_rank_fails(0, ASK_ERROR_SWITCH,
                    "lost the switch: it is shutting down; the hosts cannot go on without it");
  assert_rank_fails(1, ASK_ERROR_SWITCH, "not every rank has loaded the kernel \"argmax\"");
}
