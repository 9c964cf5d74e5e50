/* The times whose windows have been given out. It errs only towards saying that they have. */
#ifndef ASK_TASK_WINDOWS_HISTORY_H
#define ASK_TASK_WINDOWS_HISTORY_H

#include "core/base/base.h"

enum { MOST_PERIODS = 256 };

struct period {
  int64_t start, end;
};

/* It starts as zeros. */
struct history {
  uint32_t count;
  struct period periods[MOST_PERIODS + 1]; /* In order, and apart. */
};

void history_add(struct history *self, struct period period);
bool history_overlaps(const struct history *self, struct period period);

#endif
