#include "core/task/send/watermark.h"
#include "core/task/windows/history.h"
#include "support/random.h"

#include <criterion/criterion.h>

#define NOW INT64_C(1800000000000)
enum { WINDOW = 10000, LATENESS = 5000 };

static struct watermark after(const int64_t *times, size_t count) {
  struct watermark watermark;
  watermark_init(&watermark, WINDOW, LATENESS, NOW);
  watermark_note(&watermark, times, count, NOW);
  return watermark;
}

Test(watermark, is_not_moved_by_one_wild_time) {
  for (size_t wild = 1; wild < 4; wild++) {
    int64_t times[] = {1000, 1000, 1000, 1000};
    times[wild] = wild % 2 ? 2 * NOW : -NOW;
    struct watermark watermark = after(times, 4);
    cr_assert_eq(watermark_claim(&watermark, ASK_PACE_BEHIND, NOW).passed, 1000 - LATENESS);
  }
}

Test(watermark, is_due_once_a_window_while_it_keeps_up) {
  struct watermark watermark = after((int64_t[]){NOW}, 1);
  watermark_claim(&watermark, ASK_PACE_CAUGHT_UP, NOW);
  for (int64_t clock = NOW + 1; clock < NOW + 5 * WINDOW; clock++) {
    if (clock % 777 == 0 && clock < NOW + 2 * WINDOW)
      watermark_note(&watermark, (int64_t[]){clock / 1000 * 1000}, 1, clock);
    bool is_due = !watermark_delay(&watermark, ASK_PACE_CAUGHT_UP, clock);
    cr_assert_eq(is_due, clock % WINDOW == LATENESS, "at %ld", clock - NOW);
    if (is_due)
      cr_assert_eq(watermark_claim(&watermark, ASK_PACE_CAUGHT_UP, clock).passed, clock - LATENESS);
  }
}

Test(watermark, is_due_at_once_when_the_clock_is_set_back) {
  struct watermark watermark = after(NULL, 1);
  cr_assert_eq(watermark_claim(&watermark, ASK_PACE_CAUGHT_UP, NOW).passed, NOW);
  cr_assert_eq(watermark_delay(&watermark, ASK_PACE_CAUGHT_UP, NOW - 3600000), 0);
}

Test(history, forgets_nothing_and_is_exact_while_it_has_room) {
  enum { TIMES = 3000 };
  static struct history history;
  bool is_added[TIMES] = {false};
  struct random random = {1};
  for (size_t added = 0; added < 1500; added++) {
    int64_t start = (int64_t)random_below(&random, TIMES);
    history_add(&history, (struct period){start, start + 1});
    is_added[start] = true;
    for (int64_t time = 0; time < TIMES && added % 50 == 0; time++) {
      bool is_there = history_overlaps(&history, (struct period){time, time + 1});
      cr_assert(is_there == is_added[time] || (is_there && added >= MOST_PERIODS));
    }
  }
  cr_assert_leq(history.count, MOST_PERIODS);
}
