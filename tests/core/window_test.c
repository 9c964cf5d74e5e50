#include "core/net/window.h"
#include "core/task/send/allowance.h"

#include <criterion/criterion.h>

enum { SIZE = 4 * WINDOW_SIZE, ROW = 100, ROWS = 20000 };

static struct window *window;
static struct block_queue done;
static uint64_t now = SECOND;

static void set_up(void) {
  window = window_new((struct window_terms){SIZE, 0, 4 * ROW, MILLISECOND, SECOND, &done});
  struct block *block = block_new(BLOCK_ROWS, ROWS * ROW);
  cr_assert(window && block);
  block->size = ROWS * ROW;
  window_append(window, block);
}

static void tear_down(void) {
  window_free(window, &done);
  block_queue_free(&done);
}

TestSuite(window, .init = set_up, .fini = tear_down);

static bool has_room(void) {
  return window->bytes_in_flight + ROW <= recovery_allowed(&window->recovery);
}

static size_t send_new(void) {
  size_t count = 0, left;
  for (; has_room() && window_peek(window, &left); count++)
    window_take(window, ROW, now);
  return count;
}

static size_t resend(void) {
  size_t count = 0;
  window_expire(window, now);
  for (; has_room() && window_peek_lost(window); count++)
    window_take_lost(window, now);
  return count;
}

static void ack(uint32_t first, uint32_t end, uint8_t flags) {
  for (uint32_t seq = first; seq != end; seq++) {
    uint8_t body[ACK_SIZE];
    store_be32(body, seq);
    store_be32(body + 4, 1);
    window_on_acks(window, &(struct frame){{.flags = flags}, body, sizeof body}, now);
  }
}

static void run_round_trips(int count, uint64_t round_trip) {
  for (; count; count--) {
    send_new();
    now += round_trip;
    ack(window->oldest, window->next, 0);
  }
}

Test(window, never_runs_a_whole_window_past_the_oldest_row) {
  run_round_trips(8, MILLISECOND);
  uint32_t oldest = window->oldest;
  cr_assert_eq(send_new(), SIZE);
  ack(oldest + 1, window->next, 0);
  cr_assert_eq(send_new(), 0);
  ack(oldest, oldest + 1, 0);
  cr_assert_eq(send_new(), SIZE);
}

Test(window, ignores_an_ack_from_an_earlier_lap) {
  run_round_trips(8, MILLISECOND);
  send_new();
  uint32_t oldest = window->oldest;
  ack(oldest - SIZE, oldest, 0);
  cr_assert_eq(window->oldest, oldest);
}

Test(window, follows_a_long_round_trip) {
  run_round_trips(8, 100 * MILLISECOND);
  send_new();
  cr_assert_gt(window_next_expiry(window), now + 100 * MILLISECOND);
  cr_assert_lt(window_next_expiry(window), now + 400 * MILLISECOND);
}

Test(window, recovers_from_a_first_estimate_that_was_far_too_short) {
  size_t resent_at_first = 0, resent_later = 0;
  for (int round = 0; round < 20; round++) {
    /* One row at a time, so that each is resent and none can be timed. */
    window_take(window, ROW, now);
    uint32_t end = window->next;
    for (int tick = 0; tick < 100; tick++, now += MILLISECOND)
      *(round < 10 ? &resent_at_first : &resent_later) += resend();
    ack(window->oldest, end, 0);
  }
  cr_assert(resent_at_first > 0 && resent_later == 0, "%zu", resent_later);
}

Test(window, backs_off_and_sends_little_into_silence) {
  run_round_trips(8, MILLISECOND);
  send_new();
  size_t resent = 0;
  for (uint64_t end = now + 10 * SECOND; now < end; now = window_next_expiry(window))
    resent += resend();
  cr_assert(resent >= 10 && resent < 100, "%zu", resent);
}

Test(window, is_cut_once_for_the_marks_of_one_round_trip) {
  size_t flight = send_new();
  now += MILLISECOND;
  ack(window->oldest, window->next, FLAG_CONGESTED);
  cr_assert_float_eq(send_new(), 0.7 * (double)flight, 1);
}

Test(window, resends_early_only_what_the_receiver_has_passed) {
  run_round_trips(8, MILLISECOND);
  uint32_t oldest = window->oldest;
  send_new();
  ack(oldest + 1, oldest + 100, FLAG_ABSORBED);
  window_expire(window, now += 5 * MILLISECOND);
  cr_assert_null(window_peek_lost(window));
  ack(oldest + 100, window->next, 0);
  size_t allowed = recovery_allowed(&window->recovery);
  window_expire(window, now += 6 * MILLISECOND);
  const struct window_item *item = window_peek_lost(window);
  cr_assert(item && item->seq == oldest);
  cr_assert_lt(recovery_allowed(&window->recovery), allowed * 3 / 4);
}

Test(allowance, keeps_all_senders_together_within_32_bits) {
  enum { SENDERS = 3 };
  struct geometry geometry = geometry_of(LAYOUT_PAPER);
  struct allowance allowance;
  allowance_init(&allowance, LAYOUT_PAPER, ASK_OP_SUM, SENDERS);
  int64_t value = -(int64_t)allowance_largest_value(&allowance), total = 0;
  uint8_t row[ROW_HEADER_SIZE + 8] = {0};
  store_be32(row + ROW_BITMAP_AT, 1);
  store_be32(row + ROW_HEADER_SIZE + 4, (uint32_t)value);
  for (int i = 0; i < 100; i++)
    total += allowance_charge(&allowance, &geometry, row) ? SENDERS * value : 0;
  cr_assert(total >= INT32_MIN && total < INT32_MIN / 2);
  cr_assert_not(allowance_charge(&allowance, &geometry, row));
  allowance_renew(&allowance);
  cr_assert(allowance_charge(&allowance, &geometry, row));
}
