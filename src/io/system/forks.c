#include "io/system/forks.h"

#include "io/system/stderr_log.h"
#include "io/system/watch.h"

#include <pthread.h>

static void before_fork(void) {
  watches_before_fork();
  stderr_log_before_fork();
}

static void in_parent(void) {
  stderr_log_after_fork(false);
  watches_after_fork(false);
}

static void in_child(void) {
  stderr_log_after_fork(true);
  watches_after_fork(true);
}

static void install_handlers(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}

void prepare_for_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_handlers);
}
