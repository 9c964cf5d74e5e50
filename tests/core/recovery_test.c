#include "core/net/recovery.h"

#include <criterion/criterion.h>

#define FIRST (UINT32_MAX - 20)
#define TRIP (10 * MILLISECOND)
enum { SEGMENT = 1000 };

static struct recovery recovery;
static struct node node = {.now = SECOND};
static struct actor actor;

static void start_with(uint64_t trip) {
  recovery_init(&recovery,
                (struct recovery_terms){trip, MILLISECOND, SECOND, {SEGMENT, 16 * SEGMENT}, FIRST});
}

static void start(void) {
  start_with(TRIP);
}

TestSuite(recovery, .init = start);

static size_t segments(void) {
  return recovery_allowed(&recovery) / SEGMENT;
}

/* Each fills the window, and has all of it answered. */
static void run_round_trips(unsigned count, uint64_t trip) {
  for (; count; count--) {
    uint64_t sent_at = node.now;
    size_t window = segments();
    recovery_on_sent(&recovery, 0, window * SEGMENT, sent_at);
    node.now += trip;
    for (size_t i = 0; i < window; i++)
      recovery_on_delivery(&recovery, SEGMENT, sent_at, node.now);
  }
}

Test(recovery, the_window_doubles_and_is_cut_once_for_a_flight) {
  run_round_trips(3, TRIP);
  cr_assert_eq(segments(), 128);
  for (int lost = 0; lost < 32; lost++)
    recovery_on_congestion(&recovery, node.now - TRIP, node.now);
  cr_assert_eq(segments(), 89);
  recovery_on_congestion(&recovery, node.now, node.now + TRIP);
  cr_assert_eq(segments(), 62);
}

/* By RFC 9438, K is the cube root of 1,024 * 0.3 / 0.4, which is 9.16 s. */
Test(recovery, on_a_long_link_the_window_follows_the_cubic) {
  start_with(10 * TRIP);
  run_round_trips(6, 10 * TRIP);
  recovery_on_congestion(&recovery, node.now - 1, node.now);
  run_round_trips(46, 10 * TRIP);
  cr_assert_float_eq(segments(), 1024 - 0.4 * 4.56 * 4.56 * 4.56, 10);
  run_round_trips(46, 10 * TRIP);
  cr_assert_float_eq(segments(), 1024, 2);
  run_round_trips(50, 10 * TRIP);
  cr_assert_float_eq(segments(), 1024 + 0.4 * 5 * 5 * 5, 10);
}

Test(recovery, on_a_short_link_it_grows_as_reno_would) {
  run_round_trips(3, TRIP);
  recovery_on_congestion(&recovery, node.now - 1, node.now);
  run_round_trips(50, TRIP);
  cr_assert_float_eq(segments(), 89.6 + 50 * 0.53, 2);
}

Test(recovery, a_window_that_is_not_used_does_not_grow) {
  for (int i = 0; i < 100; i++, node.now += TRIP) {
    recovery_on_sent(&recovery, SEGMENT, SEGMENT, node.now);
    recovery_on_delivery(&recovery, SEGMENT, node.now, node.now + TRIP);
  }
  cr_assert_eq(segments(), 16);
}

Test(recovery, a_window_is_spread_over_the_round_trip) {
  start_with(10 * TRIP);
  run_round_trips(6, 10 * TRIP);
  recovery_on_congestion(&recovery, node.now - 1, node.now);
  size_t sent = 0, longest_burst = 0;
  uint64_t began_at = node.now;
  for (; sent < segments(); node.now += MILLISECOND) {
    size_t before = sent;
    while (recovery_may_send(&recovery, sent * SEGMENT, &node, &actor))
      recovery_on_sent(&recovery, SEGMENT, ++sent * SEGMENT, node.now);
    longest_burst = MAX(longest_burst, sent - before);
  }
  cr_assert_leq(longest_burst, 10);
  cr_assert_float_eq(seconds_of(node.now - began_at), 0.08, 0.005);
}

Test(recovery, nothing_goes_while_a_socket_is_full) {
  cr_assert(recovery_may_send(&recovery, 0, &node, &actor));
  node.is_backed_up = true;
  cr_assert_not(recovery_may_send(&recovery, 0, &node, &actor));
}

Test(recovery, silence_backs_off_up_to_the_limit_until_an_answer_is_timed) {
  /* RFC 6298 begins with three round trips, and the timeout is twice that. */
  for (unsigned i = 0; i < 100; i++) {
    cr_assert_eq(recovery_timeouts(&recovery, 0).usual, MIN(6 * TRIP << MIN(i, 10), SECOND));
    recovery_on_silence(&recovery, 0, SECOND);
    cr_assert_eq(segments(), 1);
  }
  recovery_on_late_answer(&recovery);
  cr_assert_eq(segments(), 16);
  cr_assert_eq(recovery_timeouts(&recovery, 0).usual, SECOND);
  recovery_on_timed_answer(&recovery, (struct sending){SECOND, FIRST}, AT_FAR_END, SECOND + TRIP);
  cr_assert_eq(recovery_timeouts(&recovery, 0).usual, 5 * TRIP);
  cr_assert_eq(recovery_timeouts(&recovery, 2).usual, 20 * TRIP);
}

Test(recovery, a_long_round_trip_may_pass_the_limit) {
  start_with(SECOND);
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
    recovery_on_needless_repeat(&recovery, SECOND + i);
  cr_assert_eq(recovery_timeouts(&recovery, 0).if_overtaken, 6 * TRIP);
  recovery_on_congestion(&recovery, 0, SECOND);
  cr_assert_eq(recovery_timeouts(&recovery, 0).if_overtaken, 3 * TRIP);
}
