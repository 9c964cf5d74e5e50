/* The time, in nanoseconds, as nodes on real sockets count it. */
#ifndef ASK_IO_SYSTEM_CLOCK_H
#define ASK_IO_SYSTEM_CLOCK_H

#include "core/base/base.h"

#include <time.h>

static inline uint64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* In milliseconds since 1970. */
static inline int64_t time_of_day(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
