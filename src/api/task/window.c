/* Taking windows from a receiver. */
#include "api/task/cursor.h"

static int check_windows(ask_task *task) {
  int status = task_status(task);
  if (!status && !task_windows(task))
    return task_fail(task, ASK_ERROR_USAGE, "only a receiver with window_ms has windows");
  return status;
}

int ask_next_window(ask_task *task, ask_window *window) {
  int status = check_windows(task);
  if (status)
    return status;
  if (!sized_write(window, &(ask_window){0}, sizeof *window))
    return task_fail(task, ASK_ERROR_USAGE, "ask_window.size must be sizeof(ask_window)");
  struct windows *windows = task_windows(task);
  ask_cursor_close(task->cursor);
  task->cursor = NULL;
  context_enter(task->context);
  windows_ask(windows);
  task_update(task);
  task_leave(task);
  if ((status = task_await(task, WAIT_FOR_WINDOW)))
    return status;
  context_enter(task->context);
  const struct closed_window *given = windows_give(windows);
  int64_t length = task->receiver->party.config.task.window;
  if (given)
    sized_write(window,
                &(ask_window){0, given->number * length, (given->number + 1) * length, given->rows,
                              windows->cut->closed_count - windows->given, given->is_complete,
                              given->is_late, .is_early = given->is_early},
                sizeof *window);
  task_update(task);
  /* A kill from here until the program has written the rows loses them, so nothing else is done. */
  context_leave_at_once(task->context);
  return given ? 1 : task->status;
}

int ask_close_windows(ask_task *task) {
  int status = check_windows(task);
  if (status)
    return status;
  context_enter(task->context);
  windows_stop(task_windows(task));
  task_leave(task);
  return ASK_OK;
}
