#include "io/stderr_log.h"

#include "core/base.h"

#include <stdio.h>

void log_to_stderr(void *user, ask_log_level level, const char *message) {
  (void)user;
  static const char *const names[] = {"", "error", "warning", "info", "debug"};
  fprintf(stderr, "ask: %s: %s\n", names[MIN((size_t)level, ASK_LOG_DEBUG)], message);
}
