#include "api/task/task.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

static bool is_over(const ask_task *task, enum task_wait wait) {
  const struct sender *sender = task->sender;
  const struct receiver *receiver = task->receiver;
  switch (wait) {
  case WAIT_FOR_OPEN:
    return (!receiver || receiver->ready) &&
           (!sender || (sender->has_joined_all && sender_reached(sender, STAGE_SENDING)));
  case WAIT_FOR_ROOM:
    return task->has_room;
  case WAIT_FOR_FINISH:
    return !sender || sender_reached(sender, STAGE_FINISHED);
  case WAIT_FOR_WINDOW:
    return task_windows(task) && windows_are_ready(task_windows(task));
  default:
    if (task_windows(task))
      return sender ? sender_reached(sender, STAGE_WHOLE) : task_windows(task)->is_over;
    return receiver ? receiver->whole && (!sender || sender_reached(sender, STAGE_FINISHED))
                    : sender_reached(sender, STAGE_WHOLE);
  }
}

static void update_event(ask_task *task) {
  bool set = task->status;
  for (unsigned wait = WAIT_FOR_OPEN; wait <= WAIT_IN_TEST && !set; wait *= 2)
    set = (task->pending & wait) && is_over(task, wait);
  if (task->event_fd < 0 || task->event_is_set == set)
    return;
  task->event_is_set = set;
  if (set)
    eventfd_write(task->event_fd, 1);
  else
    eventfd_read(task->event_fd, &(eventfd_t){0});
}

static void adopt_failure(ask_task *task) {
  const struct sender *sender = task->sender;
  /* A handle that receives answers for its own partition, once its sender has done its part. */
  if (sender && sender->party.failure.status &&
      !(task->receiver && sender_reached(sender, STAGE_FINISHED)))
    fail_like(&task->failure, &sender->party.failure);
  if (!task->receiver || !task->receiver->party.failure.status)
    return;
  const struct failure *failure = &task->receiver->party.failure;
  /* Senders that never came may all be stuck where this handle's own is. */
  const struct dial *dial =
      sender && failure->status == ASK_ERROR_TIMEOUT ? sender_unanswered_dial(sender) : NULL;
  if (dial)
    fail(&task->failure, failure->status, "%s; this process could not join at %s: %s",
         failure->message, dial->where, dial->problem);
  fail_like(&task->failure, failure);
}

void task_update(void *user) {
  ask_task *task = user;
  adopt_failure(task);
  const struct segments *segments = task->sender ? sender_segments(task->sender) : NULL;
  task->wants_checkpoint = segments && segments_want_closing(segments);
  if (task->failure.status && !task->status) {
    task->status = task->failure.status;
    if (task->sender)
      sender_fail(task->sender, &task->failure);
    if (task->receiver)
      receiver_fail(task->receiver, &task->failure);
  }
  task->has_room = !task->status && task->sender && sender_has_room(task->sender, !task->has_room);
  unsigned over = 0;
  for (unsigned wait = WAIT_FOR_OPEN; wait <= WAIT_FOR_WINDOW; wait *= 2)
    over |= task->status || is_over(task, wait) ? wait : 0;
  if (over & ~task->waits_over)
    pthread_cond_broadcast(&task->changed);
  task->waits_over = over;
  update_event(task);
}

int task_status(const ask_task *task) {
  if (!task)
    return ASK_ERROR_MEMORY;
  return task->context && context_is_foreign(task->context) ? ASK_ERROR_USAGE : task->status;
}

int task_fail(ask_task *task, int status, const char *format, ...) {
  char message[FAILURE_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  context_enter(task->context);
  fail(&task->failure, status, "%s", message);
  task_update(task);
  context_leave(task->context);
  return task->status;
}

static void note_pending(ask_task *task, enum task_wait wait, bool is_pending) {
  if (wait == WAIT_FOR_ROOM && is_pending)
    task->wants_room = pthread_self();
  else if (wait == WAIT_FOR_ROOM && !pthread_equal(task->wants_room, pthread_self()))
    return; /* That thread has yet to hear of the room. */
  else if (wait == WAIT_FOR_FINISH)
    task->pending &= ~WAIT_FOR_ROOM; /* No push can follow. */
  task->pending = is_pending ? task->pending | wait : task->pending & ~wait;
}

static int await(ask_task *task, enum task_wait wait, bool may_block) {
  context_enter(task->context);
  while (may_block && !task->status && !is_over(task, wait))
    context_wait(task->context, &task->changed);
  int status = task->status ? task->status : is_over(task, wait) ? ASK_OK : ASK_AGAIN;
  note_pending(task, wait, status == ASK_AGAIN);
  update_event(task);
  task_leave(task);
  return status;
}

int task_yield(ask_task *task) {
  context_enter(task->context);
  note_pending(task, WAIT_FOR_ROOM, true);
  update_event(task);
  task_leave(task);
  return ASK_AGAIN;
}

void task_leave(ask_task *task) {
  (task->nonblocking ? context_leave_at_once : context_leave)(task->context);
}

int task_await(ask_task *task, enum task_wait wait) {
  return await(task, wait, !task->nonblocking);
}

int ask_test(ask_task *task) {
  int status = task_status(task);
  return status ? status : await(task, WAIT_IN_TEST, false);
}

int ask_confirm(ask_task *task) {
  int status = task_status(task);
  if (status)
    return status;
  if (!task->receiver)
    return task_fail(task, ASK_ERROR_USAGE, "only a receiver can confirm a result");
  context_enter(task->context);
  receiver_confirm(task->receiver);
  context_leave(task->context);
  return task->status;
}

void ask_cancel(ask_task *task, const char *reason) {
  if (task_status(task))
    return;
  context_enter(task->context);
  if (!is_over(task, WAIT_FOR_VERDICT) || (task->receiver && task->receiver->defers_verdict) ||
      (task_windows(task) && !task_windows(task)->is_over))
    fail_cancelled(&task->failure, reason);
  task_update(task);
  context_leave(task->context);
}

int ask_settle_senders(ask_task *task, uint32_t senders) {
  int status = task_status(task);
  if (status)
    return status;
  if (!task->receiver || task_windows(task) || !senders)
    return task_fail(task, ASK_ERROR_USAGE,
                     "ask_settle_senders() takes a receiver with no windows, and a number above 0");
  context_enter(task->context);
  task->receiver->membership.settled = senders;
  actor_wake(&task->receiver->party.actor);
  context_leave(task->context);
  return task->status;
}

int ask_pause(ask_task *task, bool paused) {
  int status = task_status(task);
  if (status)
    return status;
  if (!task->receiver)
    return task_fail(task, ASK_ERROR_USAGE, "only a receiver can ask for a pause");
  context_enter(task->context);
  receiver_pause(task->receiver, paused);
  context_leave(task->context);
  return ASK_OK;
}

const char *ask_task_error(const ask_task *task) {
  if (!task)
    return "out of memory";
  if (task->context && context_is_foreign(task->context))
    return FORKED_MESSAGE;
  return task->status ? task->failure.message : "";
}

int ask_task_fd(ask_task *task) {
  if (!task_can_be_asked(task))
    return task_status(task);
  context_enter(task->context);
  if (task->event_fd < 0) {
    task->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    update_event(task);
  }
  int fd = task->event_fd, error = errno;
  context_leave(task->context);
  return fd >= 0 ? fd
                 : task_fail(task, ASK_ERROR_SYSTEM, "cannot make the task's descriptor: %s",
                             error_show(error).text);
}

int ask_task_describe(ask_task *task, ask_task_info *info) {
  if (!task_can_be_asked(task) || (!task->sender && !task->receiver))
    return task_status(task);
  context_enter(task->context);
  const struct party *party = task->receiver ? &task->receiver->party : &task->sender->party;
  ask_task_info known = {
      .address = task->listener ? task->listener->name.text : "",
      .op = party->config.task.schema.ops[0],
      .rank = task->sender && task->sender->orders.rank != ANY_RANK ? task->sender->orders.rank : 0,
      .senders = task->receiver ? task->receiver->members.welcome.senders
                                : task->sender->routes[0].welcome.senders,
      .partitions = party->config.task.partitions,
      .memory_limit = task->memory_limit,
      .window_ms = (uint64_t)party->config.task.window,
      .lateness_ms = (uint64_t)party->config.task.lateness};
  task_leave(task);
  return sized_write(info, &known, sizeof known) ? ASK_OK : ASK_ERROR_USAGE;
}

uint32_t ask_partition_of(const void *key, size_t key_size, uint32_t partitions) {
  return fingerprint_partition(key_fingerprint(key, key_size), partitions);
}
