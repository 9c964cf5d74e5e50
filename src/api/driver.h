/* A caller that waits runs the context's loop itself, while the context's thread stands aside. An
 * answer then wakes one thread and not two, or none if it comes at once. */
#ifndef ASK_API_DRIVER_H
#define ASK_API_DRIVER_H

#include "api/context.h"
#include "io/bell.h"

struct wait {
  bool (*is_over)(const void *subject);
  const void *subject;
  pthread_cond_t *changed; /* On the monotonic clock. */
  struct bell *bell;
  uint64_t deadline;
};

/* These two are called locked. */
void driver_wait(ask_context *context, const struct wait *wait);
/* After signalling `changed`. */
void driver_nudge(ask_context *context);

#endif
