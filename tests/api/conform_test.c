#include <ask/ask.h>
#include <criterion/criterion.h>
#include <string.h>

TestSuite(conform, .timeout = 120);

struct tally {
  ask_context *context;
  unsigned passed, others;
  uint64_t last_frames;
};

static void count_check(void *user, const ask_check *check) {
  struct tally *tally = user;
  *(check->result == ASK_CHECK_PASSED ? &tally->passed : &tally->others) += 1;
  tally->last_frames = check->frames;
  /* This takes the context's lock. */
  cr_assert_eq(ask_context_progress(tally->context), ASK_OK);
}

Test(conform, needs_no_options) {
  cr_assert_eq(ask_conform(NULL, NULL, 0), ASK_OK);
}

Test(conform, drives_a_context_that_has_no_thread) {
  ask_switch *sw;
  ask_switch_options serving = {.size = sizeof serving, .listen = "127.0.0.1:0"};
  ask_switch_info info = {.size = sizeof info};
  cr_assert_eq(ask_switch_open(&sw, &serving), ASK_OK);
  cr_assert_eq(ask_switch_describe(sw, &info), ASK_OK);
  struct tally tally = {0};
  ask_context_options threadless = {.size = sizeof threadless, .no_thread = true};
  cr_assert_eq(ask_context_open(&tally.context, &threadless), ASK_OK);

  ask_conform_options options = {.size = sizeof options,
                                 .context = tally.context,
                                 .switch_address = info.address,
                                 .frames = 200,
                                 .on_check = count_check,
                                 .user = &tally};
  char error[256] = "untouched";
  cr_assert_eq(ask_conform(&options, error, sizeof error), ASK_OK, "%s", error);
  cr_assert_str_empty(error);
  cr_assert(tally.passed > 20 && !tally.others && tally.last_frames >= 200);
  ask_context_close(tally.context);
  ask_switch_close(sw);
}

Test(conform, names_a_bad_option) {
  ask_conform_options options = {.size = sizeof options, .layout = "1/2/3"};
  char error[256];
  cr_assert_eq(ask_conform(&options, error, sizeof error), ASK_ERROR_USAGE);
  cr_assert_not_null(strstr(error, "1/2/3"), "%s", error);
}
