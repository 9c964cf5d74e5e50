/* A task handle: the core's sender and receiver behind blocking, thread-safe calls. */
#ifndef ASK_API_TASK_TASK_H
#define ASK_API_TASK_TASK_H

#include "api/context.h"
#include "core/task/send/column_lane.h"
#include "core/task/send/sender.h"
#include "io/listener.h"

enum { MAX_LANES = 32 };

/* What a call can wait for. ask_test() has a wait of its own for the verdict, so that another
 * thread's ask_wait() cannot take its wake-up. */
enum task_wait {
  WAIT_FOR_OPEN = 1,
  WAIT_FOR_ROOM = 2,
  WAIT_FOR_FINISH = 4,
  WAIT_FOR_VERDICT = 8,
  WAIT_FOR_WINDOW = 16,
  WAIT_IN_TEST = 32
};

struct locked_lane {
  _Alignas(64) pthread_mutex_t lock;
  _Atomic(pthread_t) last_user;
  struct lane *lane;
  struct column_lane *columns; /* From its first rows on. */
  struct column_types types;   /* The last that it told the sender. */
};

struct ask_task {
  ask_context *context; /* NULL if the task failed before it had one. */
  bool shares_context, nonblocking;
  uint64_t memory_limit;
  struct query *query; /* Of a table. */

  /* Under the context's lock. */
  struct sender *sender;
  struct receiver *receiver;
  struct listener *listener;
  struct failure failure;
  pthread_cond_t changed;
  int event_fd;
  bool event_is_set, is_closing;
  unsigned waits_over;  /* As the waiting threads were last told. */
  pthread_t wants_room; /* The last thread whose push returned ASK_AGAIN. */

  /* Written under the lock, and read without it. */
  atomic_int status;
  atomic_bool has_room, wants_checkpoint;
  _Atomic(struct checkpoints *) checkpoints; /* Once a sender that has them has joined. */
  atomic_uint pending; /* The waits of the calls that returned ASK_AGAIN, and were not repeated. */

  atomic_bool finishing;
  atomic_uint_fast64_t tuples_in, input_digest, dictionaries;
  pthread_mutex_t stream_lock; /* For the calls on a stream that threads share. */
  struct combiner_budget budget;
  struct hash_seed seed;
  struct locked_lane lanes[MAX_LANES];
  ask_cursor *cursor; /* Of ask_pull(). */
};

static inline struct windows *task_windows(const ask_task *task) {
  return task->receiver ? task->receiver->windows : NULL;
}

/* What a task knows stays readable after it has failed. */
static inline bool task_can_be_asked(const ask_task *task) {
  return task && task->context && !context_is_foreign(task->context);
}

/* ASK_OK if calls may go on, else what they return. */
int task_status(const ask_task *task);
/* Ends the task for every party. Called unlocked. Returns the status that stands. */
int task_fail(ask_task *task, int status, const char *format, ...) PRINTF_LIKE(3);
/* Called unlocked. Returns ASK_OK once the wait is over, ASK_AGAIN, or the task's error. */
int task_await(ask_task *task, enum task_wait wait);
/* For a non-blocking call that stops early, though it could go on. Returns ASK_AGAIN. */
int task_yield(ask_task *task);
/* Gives back the context's lock, at once if the task does not block. */
void task_leave(ask_task *task);
/* Called locked, after the sender's backlog or a party's state has changed. */
void task_update(void *user);

#endif
