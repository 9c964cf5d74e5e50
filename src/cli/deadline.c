#include "cli/deadline.h"

#include "cli/system.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

/* For the usual way out, on which the peers hear the reason. */
enum { GRACE_MS = 500 };

static double due;
static char reason[64];
static volatile sig_atomic_t is_met;

static void end_process(int signal_number) {
  (void)signal_number;
  if (!is_met)
    say_without_waiting("ask: ", reason);
  _exit(is_met ? EXIT_SUCCESS : EXIT_FAILURE);
}

void deadline_start(uint64_t milliseconds) {
  if (!milliseconds)
    return;
  due = monotonic_seconds() + (double)milliseconds / 1000;
  snprintf(reason, sizeof reason, "the task's deadline of %g s passed",
           (double)milliseconds / 1000);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_process}, NULL);
  uint64_t end = milliseconds + GRACE_MS;
  struct itimerval timer = {.it_value = {(time_t)(end / 1000), (suseconds_t)(end % 1000 * 1000)}};
  setitimer(ITIMER_REAL, &timer, NULL);
}

bool deadline_check(struct failure *failure) {
  return !*reason || monotonic_seconds() < due || FAIL(failure, "%s", reason);
}

void deadline_met(void) {
  is_met = true;
}
