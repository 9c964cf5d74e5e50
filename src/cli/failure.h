/* The one line that a failed command prints, and what its peers hear of it. */
#ifndef ASK_CLI_FAILURE_H
#define ASK_CLI_FAILURE_H

#include "core/base/text.h"

#include <stdbool.h>
#include <stdint.h>

struct failure {
  char text[2048];
  char for_peers[2048]; /* With "..." for each excerpt. */
  bool is_usage;        /* The command line is wrong, though only the task could tell. */
};

/* Escapes the whole message, so names may go in as they are. The arguments may refer to the
 * failure's present text, if it has no excerpt. */
__attribute__((format(printf, 2, 3))) void failure_set(struct failure *failure, const char *format,
                                                       ...);

/* For `return FAIL(...)`. A macro, so that analysers see the false. */
#define FAIL(failure, ...) (failure_set(failure, __VA_ARGS__), false)

void failure_append(struct failure *failure, const char *text);

/* Puts the place in front of the message, and returns false. */
bool failure_locate(struct failure *failure, const char *file, uint64_t line);

struct excerpt {
  char text[sizeof(struct shown) + 2];
};

/* Bytes of a record or a key, as an argument of FAIL(). Peers are not shown them. */
struct excerpt excerpt(const void *bytes, size_t size);

#endif
