#include "core/net/recovery.h"

#include <criterion/criterion.h>

#define FIRST (UINT32_MAX - 20)
#define TRIP (10 * MILLISECOND)

static struct recovery recovery;

static void start(void) {
  recovery_init(&recovery, (struct recovery_terms){TRIP, MILLISECOND, SECOND, {2, 16, 100}, FIRST});
}

TestSuite(recovery, .init = start);

Test(recovery, the_window_doubles_halves_once_for_a_flight_and_then_grows_by_steps) {
  recovery_on_delivery(&recovery, 16, FIRST + 16);
  cr_assert_eq(recovery_allowed(&recovery), 32);
  for (uint32_t lost = 16; lost < 48; lost++)
    recovery_on_congestion(&recovery, FIRST + lost, FIRST + 48);
  cr_assert_eq(recovery_allowed(&recovery), 16);
  recovery_on_delivery(&recovery, 16, FIRST + 64);
  cr_assert_eq(recovery_allowed(&recovery), 18);
  recovery_on_congestion(&recovery, FIRST + 64, FIRST + 82);
  cr_assert_eq(recovery_allowed(&recovery), 9);
}

Test(recovery, a_loss_counts_however_long_ago_the_last_one_was) {
  for (uint32_t quarter = 1; quarter < 4; quarter++)
    recovery_on_delivery(&recovery, 100, FIRST + (quarter << 30));
  recovery_on_congestion(&recovery, FIRST + (3U << 30), FIRST + (3U << 30) + 100);
  cr_assert_eq(recovery_allowed(&recovery), 50);
}

Test(recovery, silence_backs_off_up_to_the_limit_until_an_answer_is_timed) {
  /* RFC 6298 begins with three round trips, and the timeout is twice that. */
  for (unsigned i = 0; i < 100; i++) {
    cr_assert_eq(recovery_timeouts(&recovery, 0).usual, MIN(6 * TRIP << MIN(i, 10), SECOND));
    recovery_on_silence(&recovery, FIRST, FIRST + 16);
    cr_assert_eq(recovery_allowed(&recovery), 2);
  }
  recovery_on_late_answer(&recovery);
  cr_assert_eq(recovery_allowed(&recovery), 16);
  cr_assert_eq(recovery_timeouts(&recovery, 0).usual, SECOND);
  recovery_on_timed_answer(&recovery, (struct sending){SECOND, FIRST}, AT_FAR_END, SECOND + TRIP);
  cr_assert_eq(recovery_timeouts(&recovery, 0).usual, 5 * TRIP);
  cr_assert_eq(recovery_timeouts(&recovery, 2).usual, 20 * TRIP);
}

Test(recovery, a_long_round_trip_may_pass_the_limit) {
  recovery_init(&recovery, (struct recovery_terms){SECOND, MILLISECOND, SECOND, {2, 2, 2}, 0});
  cr_assert_eq(recovery_timeouts(&recovery, 0).usual, 6 * SECOND);
  cr_assert_eq(recovery_timeouts(&recovery, 50).usual, 6 * SECOND);
}

Test(recovery, only_the_far_ends_answers_overtake) {
  struct sending early = {SECOND, FIRST + 20}, late = {SECOND, FIRST + 21};
  recovery_on_timed_answer(&recovery, late, ON_THE_WAY, SECOND + 1);
  cr_assert_not(recovery_is_overtaken(&recovery, early));
  recovery_on_timed_answer(&recovery, late, AT_FAR_END, SECOND + TRIP);
  cr_assert(recovery_is_overtaken(&recovery, early));
  early.at++; /* It has gone again since. */
  cr_assert_not(recovery_is_overtaken(&recovery, early));
}

Test(recovery, needless_repeats_lengthen_the_wait_once_for_a_flight_and_a_loss_shortens_it) {
  for (int i = 0; i < 3; i++)
    recovery_on_needless_repeat(&recovery, FIRST, FIRST + 30);
  cr_assert_eq(recovery_timeouts(&recovery, 0).if_overtaken, 6 * TRIP);
  recovery_on_congestion(&recovery, FIRST, FIRST + 30);
  cr_assert_eq(recovery_timeouts(&recovery, 0).if_overtaken, 3 * TRIP);
}
