/* Which ranks meet. test_launches.py has jobs that collide. */
#include "group/joining.h"

#include <stdlib.h>

TestSuite(runs, .fini = team_close, .timeout = 120);

Test(runs, two_of_one_name_work_side_by_side) {
  for (int has_leaves = 0; has_leaves < 2; has_leaves++) {
    const char *root = start_switch("softswitch", NULL);
    const char *places[] = {has_leaves ? start_switch("softswitch", root) : root,
                            has_leaves ? start_switch("softswitch", root) : root};
    for (uint32_t i = 0; i < 6; i++)
      join("softswitch", GROUP(.rank = i % 2, .ranks = 2, .switch_address = places[i % 2],
                               .run = (const char *[]){"a", "b", NULL}[i % 3]));
    assert_sums(0, 6, (int32_t[]){1, 20, 300, 2, 10, 400}, (int32_t[]){3, 30, 700, 3, 30, 700});
    team_close();
  }
}

Test(runs, processes_may_open_their_next_group_before_they_close_the_last) {
  const char *address = start_switch("softswitch", NULL);
  for (uint32_t first = 0; first < 4; first += 2) {
    for (uint32_t rank = 0; rank < 2; rank++)
      join(NULL, GROUP(.rank = rank, .ranks = 2, .switch_address = address));
    assert_sums(first, 2, (int32_t[]){1, 2}, (int32_t[]){3, 3});
  }
  assert_sums(0, 4, (int32_t[]){1, 2, 10, 20}, (int32_t[]){3, 3, 30, 30});
}

Test(runs, ranks_of_separate_launches_are_told_why_they_do_not_meet) {
  const char *address = start_switch("softswitch", NULL);
  join(NULL, GROUP(.ranks = 2, .switch_address = address, .join_timeout_ms = 2000));
  join(NULL, GROUP(.rank = 1, .ranks = 2, .switch_address = address, .run = "b",
                   .join_timeout_ms = 2000));
  uint32_t root =
      join(NULL, GROUP(.ranks = 2, .root_address = ANY_PORT, .run = "a", .join_timeout_ms = 2000));
  join(NULL, GROUP(.rank = 1, .ranks = 2, .root_address = team_info(root).address, .run = "b",
                   .join_timeout_ms = 2500));
  const char *const causes[] = {
      "never joined group \"default\", though some came under its name with run \"b\"",
      "of run \"b\", though some came under its name with no run id",
      "of run \"a\", though some came under its name with run \"b\"",
      "the group there has run \"a\", and this rank has run \"b\""};
  for (uint32_t i = 0; i < team.ranks; i++) {
    assert_rank_fails(i, ASK_ERROR_TIMEOUT, causes[i]);
    assert_rank_fails(i, ASK_ERROR_TIMEOUT, "the same ASK_RUN");
  }
}

/* A rank that waits in vain says which run it has. */
static void assert_run(const char *option, char **variables, const char *title) {
  cr_assert_eq(clearenv(), 0);
  for (; *variables; variables++)
    cr_assert_eq(putenv(*variables), 0);
  join(NULL, GROUP(.ranks = 2, .run = option, .join_timeout_ms = 10));
  assert_rank_fails(0, ASK_ERROR_TIMEOUT, "never joined");
  const char *rest = strstr(ask_group_error(team.groups[0]), "\"default\"") + strlen("\"default\"");
  cr_assert(strcspn(rest, ";") == strlen(title) && strncmp(rest, title, strlen(title)) == 0, "%s",
            rest);
  team_close();
}

#define WITH(...) ((char *[]){__VA_ARGS__, NULL})
#define OF_RUN(id) " of run \"" id "\""
#define SRUN "SLURM_JOB_ID=12", "SLURM_STEP_ID=3"

Test(runs, the_id_is_the_option_or_the_variable_or_the_innermost_launchers) {
  assert_run("mine", WITH("ASK_RUN=x", SRUN), OF_RUN("mine"));
  assert_run(NULL, WITH("ASK_RUN=x", "TORCHELASTIC_RUN_ID=t", SRUN), OF_RUN("x"));
  assert_run("", WITH("ASK_RUN=None", SRUN), OF_RUN("slurm:12.3"));
  assert_run(NULL, WITH("SLURM_JOB_ID=12"), OF_RUN("slurm:12"));
  assert_run(NULL, WITH("PMIX_NAMESPACE=77", SRUN), OF_RUN("pmix:77"));
  assert_run(NULL, WITH("PMIX_NAMESPACE=77", "SLURM_JOB_ID=12"), OF_RUN("pmix:77"));
  assert_run(NULL, WITH("TORCHELASTIC_RUN_ID=t", "TORCHELASTIC_RESTART_COUNT=1"),
             OF_RUN("torchrun:t"));
  assert_run(NULL, WITH("TORCHELASTIC_RUN_ID=t", "PMIX_NAMESPACE=77", SRUN),
             OF_RUN("slurm:12/torchrun:t"));
  assert_run(NULL, WITH("TORCHELASTIC_RUN_ID=none", SRUN), OF_RUN("slurm:12.3"));
  assert_run("none", WITH("TORCHELASTIC_RUN_ID=none", "ASK_RUN=", "SLURM_STEP_ID=3"), "");
}
