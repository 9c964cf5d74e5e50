/* Puts the number of its window in front of each key. */
#ifndef ASK_TASK_SEND_STAMPER_H
#define ASK_TASK_SEND_STAMPER_H

#include "core/agg/combiner.h"
#include "core/agg/key_load.h"
#include "core/base/failure.h"
#include "core/base/pages.h"

struct stamper {
  /* Its owner sets these before each batch. */
  int64_t window;       /* With 0 the keys stay as they are. */
  const int64_t *times; /* Or NULL, for the clock. */
  int64_t clock;
  int64_t passed;

  uint64_t late; /* Keys so far whose window had been passed. */
  struct pages bytes;
  uint32_t starts[COMBINER_BATCH], sizes[COMBINER_BATCH];
};

/* The new keys last until the next call. */
int stamper_stamp(struct stamper *self, struct key_column *keys, struct failure *failure);

#endif
