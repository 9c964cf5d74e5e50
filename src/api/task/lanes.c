#include "api/task/lanes.h"

/* A lane offers its blocks from the first amount on, and insists at its share of the second. */
#define WORTH_HANDING_OVER (48 * KIB)
#define MOST_HELD_BY_LANES (2 * MIB)

/* What a non-blocking call may do, in batches of a lane. */
enum { MOST_STEPS = 16 };

int task_await_room(ask_task *task, size_t steps) {
  if (task->nonblocking && steps >= MOST_STEPS)
    return task_yield(task);
  return task->has_room && !(task->pending & WAIT_FOR_ROOM) ? ASK_OK
                                                            : task_await(task, WAIT_FOR_ROOM);
}

int task_hand_over(ask_task *task, const struct locked_lane *held, bool all) {
  struct lane *lane = held->lane;
  if (lane->out_of_memory)
    return task_fail(task, ASK_ERROR_MEMORY, "out of memory");
  /* With as many lanes as shards, waking another thread would only take a core from one of them. */
  bool merges = !task->nonblocking && task->budget.lanes >= task->sender->terms->shards;
  bool has_room = sender_submit_to_stores(task->sender, &lane->out,
                                          merges ? (uint32_t)(held - task->lanes) : NO_LANE);
  /* With no thread of its own, the context gets its turns only here. */
  bool is_worth_trying = lane->out.bytes >= WORTH_HANDING_OVER || !task->context->has_thread;
  if (!has_room || (all && lane->out.first) ||
      lane->out.bytes >= MOST_HELD_BY_LANES / task->budget.lanes)
    context_enter(task->context);
  else if (!is_worth_trying || !context_try_enter(task->context))
    return ASK_OK;
  sender_submit(task->sender, &lane->out);
  if (!sender_has_room(task->sender, false) || task->checkpoints)
    task_update(task);
  task_leave(task);
  return ASK_OK;
}

/* The thread's last lane if it can, since that is in its cache, else the first free one. */
struct locked_lane *task_take_lane(ask_task *task) {
  pthread_t self = pthread_self();
  for (struct locked_lane *held = task->lanes; held < task->lanes + MAX_LANES; held++)
    if (pthread_equal(held->last_user, self) && pthread_mutex_trylock(&held->lock) == 0)
      return held;
  for (struct locked_lane *held = task->lanes; held < task->lanes + MAX_LANES; held++) {
    if (pthread_mutex_trylock(&held->lock) == 0) {
      held->last_user = self;
      return held;
    }
  }
  struct locked_lane *held = &task->lanes[(unsigned)sched_getcpu() % MAX_LANES];
  pthread_mutex_lock(&held->lock);
  return held;
}

/* The sender has joined, so what this reads of it no longer changes. */
struct lane *task_new_lane(ask_task *task) {
  const struct task_identity *identity = &task->sender->party.config.task;
  struct workers *workers = task->nonblocking ? task->sender->party.node->workers : NULL;
  return lane_new(
      &(struct lane_config){.schema = &identity->schema,
                            .partitions = identity->partitions,
                            .terms = task->sender->terms,
                            .loader = task->context->loader,
                            .seed = task->seed,
                            .budget = &task->budget,
                            .digests_input = sender_needs_input_digest(task->sender),
                            .is_local = task->sender->routes_with_store == identity->partitions,
                            .workers = workers});
}

int task_empty_lane(ask_task *task, struct locked_lane *held, size_t *steps) {
  int status = ASK_OK;
  while (held->lane && !status &&
         !(status = steps ? task_await_room(task, (*steps)++) : task->status)) {
    bool is_empty = lane_flush(held->lane);
    status = task_hand_over(task, held, is_empty);
    if (is_empty) {
      task->input_digest += held->lane->input_digest;
      column_lane_free(held->columns);
      lane_free(held->lane);
      held->columns = NULL;
      held->lane = NULL;
    }
  }
  return status;
}

int task_check_sender(ask_task *task) {
  int status = task_status(task);
  if (!status && !task->sender)
    return task_fail(task, ASK_ERROR_USAGE, "this handle only receives, and cannot send");
  return status;
}
