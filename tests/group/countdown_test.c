#include "core/group/coordinator/countdown.h"

#include <criterion/criterion.h>

/* Returns when it is over, for a process that is suspended at its first wake-up. */
static uint64_t end_of(uint64_t duration, uint64_t suspension) {
  struct schedule schedule = {0};
  struct actor actor = {.schedule = &schedule, .wake_at = NEVER};
  struct countdown countdown = countdown_of(duration, 0);
  uint64_t now = 0;
  for (; !countdown_is_over(&countdown, &actor, now); suspension = 0) {
    now = schedule_next_timer(&schedule) + suspension;
    schedule_fire_timers(&schedule, now);
  }
  return now;
}

Test(countdown, does_not_count_the_time_for_which_the_process_was_suspended) {
  cr_assert_eq(end_of(SECOND, 0), SECOND);
  cr_assert_eq(end_of(SECOND, 60 * SECOND), 61 * SECOND);
}
