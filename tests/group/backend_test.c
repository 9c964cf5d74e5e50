#include "group/joining.h"

TestSuite(backend, .fini = team_close, .timeout = 120);

static void join_pair(const char *first, const char *second, const char *address) {
  for (uint32_t rank = 0; rank < 2; rank++)
    join(rank ? second : first,
         GROUP(.rank = rank, .ranks = 2, .switch_address = address, .unique = true));
}

static void assert_carried_by(const char *backend) {
  assert_sums(0, 2, (int32_t[]){1, 2}, (int32_t[]){3, 3});
  for (uint32_t rank = 0; rank < 2; rank++) {
    cr_assert_str_eq(team_info(rank).backend, backend);
    cr_assert_eq(team_info(rank).calls_on_hosts, strcmp(backend, "none") == 0);
  }
  team_close();
}

static void assert_opening_fails(const char *backend, const char *address, int status,
                                 const char *asked, const char *found) {
  ask_group_options options = {sizeof options, new_context(CONTEXT(.backend = backend)),
                               .switch_address = address};
  ask_group *group;
  cr_assert_eq(ask_group_open(&group, &options), status);
  ASSERT_CONTAINS(ask_group_error(group), asked);
  ASSERT_CONTAINS(ask_group_error(group), found);
  ask_group_close(group);
}

Test(backend, a_name_is_binding) {
  const char *root = start_switch("softswitch", NULL);
  assert_opening_fails("tofino", root, ASK_ERROR_BACKEND, "tofino was asked for", "is softswitch");
  assert_opening_fails("softswitch", start_switch("none", NULL), ASK_ERROR_BACKEND,
                       "softswitch was asked for", "is none");
  assert_opening_fails("softswitch", start_switch(NARROW, root), ASK_ERROR_BACKEND,
                       "softswitch was asked for", "is narrow");
}

Test(backend, auto_takes_the_switch_that_is_named_and_none_goes_round_it) {
  join_pair("auto", "auto", start_switch("softswitch", NULL));
  assert_carried_by("softswitch");
  join_pair("auto", "auto", start_switch("none", NULL));
  assert_carried_by("none");
  join_pair("auto", "none", start_switch("softswitch", NULL));
  assert_carried_by("none");
  join_pair("none", "none", start_switch("softswitch", start_switch("softswitch", NULL)));
  assert_carried_by("none");
}

Test(backend, rank_0_hosts_a_switch_only_if_it_names_one) {
  for (int is_named = 0; is_named < 2; is_named++) {
    join(is_named ? "softswitch" : "auto", GROUP(.ranks = 2, .root_address = ANY_PORT));
    join("auto", GROUP(.rank = 1, .ranks = 2, .root_address = team_info(0).address));
    assert_carried_by(is_named ? "softswitch" : "none");
  }
  join("auto", GROUP(.ranks = 2, .root_address = ANY_PORT));
  join("softswitch", GROUP(.rank = 1, .ranks = 2, .root_address = team_info(0).address));
  for (uint32_t rank = 0; rank < 2; rank++)
    assert_rank_fails(rank, ASK_ERROR_BACKEND, "softswitch was asked for");
}

Test(backend, none_cannot_take_the_switch_from_a_rank_that_names_it) {
  join_pair("none", "softswitch", start_switch("softswitch", NULL));
  for (uint32_t rank = 0; rank < 2; rank++)
    assert_rank_fails(rank, ASK_ERROR_BACKEND, "rank 0 has none, and rank 1 has softswitch");
}

Test(backend, a_switch_that_has_carried_nothing_gets_no_credit) {
  join_pair(NARROW, NARROW, start_switch(NARROW, NULL));
  float values[] = {1, 2};
  team_run((ask_call_options[]){
      CALL(.type = ASK_TYPE_F32, .count = 1, .in = values, .out = values),
      CALL(.type = ASK_TYPE_F32, .count = 1, .in = values + 1, .out = values + 1)});
  cr_assert_str_eq(team_info(0).backend, "none");
  assert_sums(0, 2, (int32_t[]){1, 2}, (int32_t[]){3, 3});
  cr_assert_str_eq(team_info(0).backend, "narrow");
}
