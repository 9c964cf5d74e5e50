/* An error with its message. The first one sticks, since later ones are its effects. */
#ifndef ASK_BASE_FAILURE_H
#define ASK_BASE_FAILURE_H

#include "core/base/base.h"

#include <ask/ask.h>

enum { FAILURE_MESSAGE_SIZE = 640 };

struct failure {
  int status;
  char message[FAILURE_MESSAGE_SIZE];
};

/* Returns the status that stands. */
int fail(struct failure *failure, int status, const char *format, ...) PRINTF_LIKE(3);
int fail_no_memory(struct failure *failure);
/* The caller gave up. `reason` may be NULL or empty. */
int fail_cancelled(struct failure *failure, const char *reason);
int fail_like(struct failure *failure, const struct failure *cause);

#endif
