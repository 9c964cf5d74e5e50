/* Each thread that pushes works in a lane of its own. Blocks for a receiver in this context go
 * straight to its store, and only the others need the context's lock. */
#ifndef ASK_API_TASK_LANES_H
#define ASK_API_TASK_LANES_H

#include "api/task/task.h"

/* ASK_OK if the handle can push. */
int task_check_sender(ask_task *task);
/* Returns it locked. */
struct locked_lane *task_take_lane(ask_task *task);
struct lane *task_new_lane(ask_task *task);
/* Before each step of a call, which has taken `steps` so far. */
int task_await_room(ask_task *task, size_t steps);
/* Gives the sender the lane's blocks: all, or only if that is worth the lock. */
int task_hand_over(ask_task *task, const struct locked_lane *held, bool all);
/* For a lane that the caller holds. With `steps`, which it raises, it waits for room. */
int task_empty_lane(ask_task *task, struct locked_lane *held, size_t *steps);

#endif
