#ifndef ASK_API_TASK_PUSH_H
#define ASK_API_TASK_PUSH_H

#include "api/task/lanes.h"

/* A batch in any form. */
struct push {
  size_t count;
  const struct column_types *types; /* Or NULL. */
  /* Gives the lane at most LANE_BATCH of its tuples. */
  int (*add)(ask_task *task, struct locked_lane *held, const void *source, size_t first,
             size_t count);
  const void *source;
  size_t steps;         /* How long that takes, where 1 is the time for tuples of one word. */
  const int64_t *times; /* Or NULL. */
};

/* Returns what ask_push() does. */
int64_t task_push(ask_task *task, struct push push);

#endif
