#include "core/base/failure.h"

#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>

int fail(struct failure *failure, int status, const char *format, ...) {
  if (failure->status)
    return failure->status;
  char raw[FAILURE_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(raw, sizeof raw, format, arguments);
  va_end(arguments);
  /* Names and reasons come from peers, and the message may end up on a terminal. */
  text_escape(failure->message, sizeof failure->message, raw, strlen(raw));
  failure->status = status;
  return status;
}

int fail_no_memory(struct failure *failure) {
  return fail(failure, ASK_ERROR_MEMORY, "out of memory");
}

int fail_cancelled(struct failure *failure, const char *reason) {
  return fail(failure, ASK_ERROR_CANCELLED, "%s", reason && *reason ? reason : "cancelled");
}

int fail_like(struct failure *failure, const struct failure *cause) {
  return fail(failure, cause->status, "%s", cause->message);
}
