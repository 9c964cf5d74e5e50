#include "api/driver.h"

#include <poll.h>
#include <sys/eventfd.h>

/* About what it costs to sleep and wake again. */
#define LONGEST_SPIN (60 * MICROSECOND)
/* Where spinning fails, as on a long link or a crowded host, it is seldom tried. */
enum { MOST_SLEEPS_WITHOUT_SPIN = 255, LOOKS_AT_BELL_A_POLL = 64 };

static struct timespec timespec_of(uint64_t time) {
  return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)};
}

static bool poll_until(struct pollfd fds[2], uint64_t deadline) {
  struct timespec left = timespec_of(deadline ? deadline - MIN(deadline, clock_now()) : 0);
  return ppoll(fds, 2, deadline == NEVER ? NULL : &left, NULL) > 0;
}

static bool spin_until(struct pollfd fds[2], const atomic_uint *bell, uint64_t deadline) {
  do {
    for (int i = 0; bell && i < LOOKS_AT_BELL_A_POLL; i++)
      if (bell_has_rung(bell))
        return true;
    if (poll_until(fds, 0))
      return true;
  } while (clock_now() < deadline);
  return false;
}

/* Called unlocked. Returns whether the bell has rung. */
static bool await_event(struct driver *driver, struct pollfd fds[2], atomic_uint *bell,
                        uint64_t deadline) {
  uint64_t spin_ends_at = clock_now() + LONGEST_SPIN;
  if (driver->sleeps_to_go) {
    driver->sleeps_to_go--;
  } else if (spin_until(fds, bell, MIN(spin_ends_at, deadline))) {
    driver->sleeps_after_spin /= 2;
    return bell_watch(bell, true);
  } else if (spin_ends_at < deadline) {
    driver->sleeps_to_go = driver->sleeps_after_spin;
    driver->sleeps_after_spin = MIN(2 * driver->sleeps_after_spin + 1, MOST_SLEEPS_WITHOUT_SPIN);
  }
  bool has_rung = bell_watch(bell, false);
  if (!has_rung)
    poll_until(fds, deadline);
  return bell_watch(bell, true) || has_rung;
}

static void take_event(ask_context *context, const struct wait *wait) {
  struct driver *driver = &context->driver;
  struct pollfd fds[] = {{context->loop.epoll_fd, .events = POLLIN},
                         {driver->nudge_fd, .events = POLLIN}};
  atomic_uint *bell = wait->bell->state;
  driver->is_away = true;
  pthread_mutex_unlock(&context->lock);
  bool has_rung = await_event(driver, fds, bell, wait->deadline);
  pthread_mutex_lock(&context->lock);
  driver->is_away = false;
  if (fds[1].revents)
    eventfd_read(driver->nudge_fd, &(eventfd_t){0});
  if (has_rung)
    bell_answer(wait->bell);
  loop_begin(&context->loop);
  if (fds[0].revents)
    loop_progress(&context->loop);
  else
    loop_end(&context->loop);
}

static void drive(ask_context *context, const struct wait *wait) {
  context->driver.is_there = true;
  context_rest_thread(context, true);
  if (bell_watch(wait->bell->state, true))
    bell_answer(wait->bell);
  loop_end(&context->loop);
  while (!wait->is_over(wait->subject)) {
    take_event(context, wait);
    if (context->loop.node.now >= wait->deadline)
      break;
  }
  if (bell_watch(wait->bell->state, false))
    bell_answer(wait->bell);
  context_rest_thread(context, false);
  context->driver.is_there = false;
}

void driver_wait(ask_context *context, const struct wait *wait) {
  while (context->driver.is_there && !wait->is_over(wait->subject)) {
    loop_settle(&context->loop);
    if (context->loop.node.now >= wait->deadline || wait->is_over(wait->subject))
      return;
    /* A context without a thread has nobody to run it once that caller has left. */
    uint64_t until =
        MIN(wait->deadline, context->has_thread ? NEVER : context->loop.node.now + MILLISECOND);
    struct timespec time = timespec_of(until);
    pthread_cond_timedwait(wait->changed, &context->lock, &time);
    loop_begin(&context->loop);
  }
  if (!wait->is_over(wait->subject))
    drive(context, wait);
}

void driver_nudge(ask_context *context) {
  if (context->driver.is_away)
    eventfd_write(context->driver.nudge_fd, 1);
}
