/* Counts how often a rare branch runs, so that the simulator can show that it reached each one. In
 * libask.so a mark is nothing. */
#ifndef ASK_BASE_MARK_H
#define ASK_BASE_MARK_H

#ifdef ASK_COUNT_MARKS
#include <stdint.h>

/* They lie side by side in one section, so those that never ran can be listed too. */
struct mark {
  _Alignas(16) const char *name;
  uint64_t count;
};

#define MARK_IF(condition, name)                                                                   \
  do {                                                                                             \
    static struct mark mark __attribute__((section("ask_marks"), used)) = {name, 0};               \
    mark.count += !!(condition);                                                                   \
  } while (0)
#else
#define MARK_IF(condition, name) ((void)0)
#endif

#define MARK(name) MARK_IF(1, name)

#endif
