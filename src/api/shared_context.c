#include "api/shared_context.h"

#include "io/system/forks.h"

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ask_context *shared;
static size_t users;

static void before_fork(void) {
  pthread_mutex_lock(&lock);
}

static void in_parent(void) {
  pthread_mutex_unlock(&lock);
}

static void in_child(void) {
  shared = NULL;
  users = 0;
  pthread_mutex_unlock(&lock);
}

/* Later handlers run earlier before a fork, and `lock` is taken before the loop's locks. */
static void install_fork_handlers(void) {
  prepare_for_forks();
  pthread_atfork(before_fork, in_parent, in_child);
}

static ask_context *shared_context_acquire(struct failure *failure) {
  pthread_once(&fork_handlers_once, install_fork_handlers);
  pthread_mutex_lock(&lock);
  int status = shared ? ASK_OK : ask_context_open(&shared, NULL);
  if (status) {
    fail(failure, status, "%s", ask_context_error(shared));
    ask_context_close(shared);
    shared = NULL;
  }
  users += shared != NULL;
  ask_context *context = shared;
  pthread_mutex_unlock(&lock);
  return context;
}

void shared_context_release(ask_context *context) {
  pthread_mutex_lock(&lock);
  bool is_last = --users == 0;
  if (is_last)
    shared = NULL;
  pthread_mutex_unlock(&lock);
  if (is_last)
    ask_context_close(context);
}

ask_context *context_take(ask_context *given, struct failure *failure) {
  if (!given)
    return shared_context_acquire(failure);
  if (!context_status(given))
    return given;
  fail(failure, context_status(given), "%s", ask_context_error(given));
  return NULL;
}
