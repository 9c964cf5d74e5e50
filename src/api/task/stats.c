#include "api/task/checkpoints.h"
#include "api/task/task.h"

int ask_task_stats(ask_task *task, ask_stats *stats) {
  if (!task_can_be_asked(task))
    return task_status(task);
  ask_stats known = {.backend = "none", .tuples_in = task->tuples_in, .memory = task->budget.used};
  context_enter(task->context);
  if (task->sender)
    sender_stats(task->sender, &known);
  if (task->checkpoints)
    checkpoints_stats(task->checkpoints, &known);
  if (task->receiver)
    receiver_stats(task->receiver, &known);
  task_leave(task);
  return sized_write(stats, &known, sizeof known) ? ASK_OK : ASK_ERROR_USAGE;
}
