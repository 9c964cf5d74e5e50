/* The one line that a failed command prints. */
#ifndef ASK_CLI_FAILURE_H
#define ASK_CLI_FAILURE_H

#include <stdbool.h>

struct failure {
  char text[2048];
};

/* Escapes the whole message, so names may go in as they are. The arguments may refer to the
 * failure's present text. */
__attribute__((format(printf, 2, 3))) void failure_set(struct failure *failure, const char *format,
                                                       ...);

/* For `return FAIL(...)`. A macro, so that analysers see the false. */
#define FAIL(failure, ...) (failure_set(failure, __VA_ARGS__), false)

#endif
