/* `auto` takes what there is, and any other backend's name is binding. */
#include "api/harness.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(binding, .fini = close_all, .timeout = 120);

static char warning[1024];

static void keep_warning(void *user, ask_log_level level, const char *message) {
  (void)user;
  if (level == ASK_LOG_WARN)
    snprintf(warning, sizeof warning, "%s", message);
}

static ask_context *on(const char *backend) {
  return new_context(CONTEXT(.backend = backend, .log = keep_warning));
}

static const char *switch_of(const char *backend) {
  return switch_info(new_switch(SWITCH(.context = on(backend), .listen = ANY_PORT))).address;
}

static const char *carrier_of(const ask_task_options *options) {
  ask_task *task = new_task(options);
  push_one(task, "k", 3);
  assert_pulls_one(task, "k", 3);
  return stats_of(task).backend;
}

Test(binding, the_default_is_auto_and_embeds_no_switch) {
  unsetenv("ASK_BACKEND");
  ask_context_info info = {.size = sizeof info};
  ask_context_describe(new_context(NULL), &info);
  cr_assert_str_eq(info.backend, "auto");
  cr_assert_str_eq(carrier_of(NULL), "none");
  cr_assert_str_eq(carrier_of(TASK(.context = on("softswitch"))), "softswitch");
}

Test(binding, auto_uses_the_switch_that_is_named_and_serves_as_a_softswitch) {
  cr_assert_str_eq(carrier_of(TASK(.context = on("auto"), .switch_address = switch_of("auto"))),
                   "softswitch");
  cr_assert_str_empty(warning);
}

Test(binding, under_auto_a_switch_that_is_down_or_unfit_costs_a_warning) {
  /* At an address of its own, where no other test can take the port over. */
  ask_switch *sw = new_switch(SWITCH(.listen = "127.0.0.77:0"));
  char gone[64];
  snprintf(gone, sizeof gone, "%s", switch_info(sw).address);
  close_switch(sw);
  const char *addresses[] = {gone, switch_of("none"), address_of(remote_receiver(TASK()))};
  for (size_t i = 0; i < 3; i++) {
    ask_task_options *options =
        TASK(.context = on("auto"), .switch_address = addresses[i], .timeout_ms = 3000);
    cr_assert_str_eq(carrier_of(options), "none");
    ASSERT_CONTAINS(warning, addresses[i]);
  }
  assert_open_fails(TASK(.context = on("softswitch"), .switch_address = gone, .timeout_ms = 200),
                    ASK_ERROR_SWITCH, "backend softswitch");
}

Test(binding, a_receiver_refuses_another_backend_and_names_both) {
  const char *address = switch_of("softswitch");
  const char *const backends[] = {"tofino", "bmv2", "xdp"};
  for (size_t i = 0; i < 3; i++) {
    char expected[200];
    snprintf(expected, sizeof expected,
             "backend %s was asked for, and the switch at %s is softswitch", backends[i], address);
    assert_open_fails(TASK(.context = on(backends[i]), .switch_address = address),
                      ASK_ERROR_BACKEND, expected);
  }
  assert_open_fails(TASK(.context = on("softswitch"), .switch_address = switch_of("none")),
                    ASK_ERROR_BACKEND, "is none");
}

Test(binding, so_does_a_sender) {
  const char *to = address_of(remote_receiver(TASK()));
  assert_open_fails(TASK(.context = on("tofino"), .to = to), ASK_ERROR_BACKEND,
                    "the sender asks for tofino, and the receiver has softswitch");
  to = address_of(new_task(TASK(.context = on("auto"), .listen = ANY_PORT)));
  assert_open_fails(TASK(.context = on("softswitch"), .to = to), ASK_ERROR_BACKEND,
                    "the sender asks for softswitch, and the receiver has no switch");
}

Test(binding, and_a_check_of_conformance) {
  char error[256];
  ask_conform_options options = {sizeof options, on("tofino"),
                                 .switch_address = switch_of("softswitch")};
  cr_assert_eq(ask_conform(&options, error, sizeof error), ASK_ERROR_BACKEND);
  ASSERT_CONTAINS(error, "tofino was asked for");
}

Test(binding, the_stats_name_no_switch_that_every_tuple_went_round) {
  const char *const senders[] = {"none", "softswitch"};
  const char *const keys[] = {"k", "a key that is too long for any cell"};
  for (size_t i = 0; i < 2; i++) {
    ask_task *receiver = remote_receiver(TASK(.senders = 1));
    ask_task *sender = new_task(TASK(.context = on(senders[i]), .to = address_of(receiver)));
    push_one(sender, keys[i], 1);
    cr_assert_eq(ask_wait(sender), ASK_OK);
    assert_pulls_one(receiver, keys[i], 1);
    cr_assert_str_eq(stats_of(receiver).backend, "none");
    cr_assert_str_eq(stats_of(sender).backend, "none");
  }
}
