#include "cli/commands/stopper.h"

#include "cli/system.h"

#include <ask/window.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum { QUIET_WAIT_MS = 1000, DEFAULT_TIMEOUT_MS = 30000 };

/* Never closed, since a handler may be about to use it. */
static int signalled_fd;

static void on_signal(int number) {
  (void)number;
  int error = errno;
  signal(SIGTERM, SIG_DFL);
  signal(SIGINT, SIG_DFL);
  write_fully(signalled_fd, &(uint64_t){1}, sizeof(uint64_t));
  errno = error;
}

static bool becomes_readable(struct pollfd *fds, nfds_t count, int timeout_ms) {
  int ready;
  while ((ready = poll(fds, count, timeout_ms)) < 0 && errno == EINTR)
    continue;
  return ready != 0;
}

static int timeout_ms(const struct settings *settings) {
  const char *variable = getenv("ASK_TIMEOUT");
  double given = settings->timeout_ms ? (double)settings->timeout_ms
                 : variable           ? 1000 * strtod(variable, NULL)
                                      : 0;
  return given > 0 ? (int)MIN(given, INT_MAX) : DEFAULT_TIMEOUT_MS;
}

static void say_if_waiting(struct stopper *self) {
  pthread_mutex_lock(&self->lock);
  if (!self->task && self->settings->to.count)
    say_without_waiting("ask: waiting for the receiver at ", self->settings->to.items[0]);
  pthread_mutex_unlock(&self->lock);
}

static void *await_signal(void *shared) {
  struct stopper *self = shared;
  struct pollfd fds[] = {{self->end_fd, POLLIN, 0}, {self->stop_fd, POLLIN, 0}};
  if (self->settings->follow && !becomes_readable(fds, 2, QUIET_WAIT_MS))
    say_if_waiting(self);
  becomes_readable(fds, 2, -1);
  if (fds[0].revents)
    return NULL;
  pthread_mutex_lock(&self->lock);
  if (!self->task)
    _exit(EXIT_SUCCESS);
  pthread_mutex_unlock(&self->lock);
  if (self->settings->listen)
    ask_close_windows(self->task);
  /* A push that waits for a receiver which is away does not look at stop_fd. */
  else if (self->settings->to.count && !becomes_readable(fds, 1, timeout_ms(self->settings)))
    ask_cancel(self->task,
               "it was stopped, and its receiver did not take its last records in time");
  return NULL;
}

bool stopper_start(struct stopper *self, const struct settings *settings, ask_task *task,
                   struct failure *failure) {
  *self = (struct stopper){settings, eventfd(0, EFD_CLOEXEC), eventfd(0, EFD_CLOEXEC),
                           .lock = PTHREAD_MUTEX_INITIALIZER, task};
  int error = self->stop_fd < 0 || self->end_fd < 0
                  ? errno
                  : pthread_create(&self->thread, NULL, await_signal, self);
  if (error) {
    self->settings = NULL;
    return FAIL(failure, "cannot watch for signals: %s", strerror(error));
  }
  signalled_fd = self->stop_fd;
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigaddset(&action.sa_mask, SIGTERM);
  sigaddset(&action.sa_mask, SIGINT);
  sigaction(SIGTERM, &action, NULL);
  sigaction(SIGINT, &action, NULL);
  return true;
}

void stopper_set_task(struct stopper *self, ask_task *task) {
  if (!self->settings)
    return;
  pthread_mutex_lock(&self->lock);
  self->task = task;
  pthread_mutex_unlock(&self->lock);
}

void stopper_end(struct stopper *self) {
  if (!self->settings)
    return;
  eventfd_write(self->end_fd, 1);
  pthread_join(self->thread, NULL);
  close(self->end_fd);
  self->settings = NULL;
}
