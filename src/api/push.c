/* Pushing and finishing. Each thread works in a lane of its own. Blocks for a receiver in this
 * context go straight to its store, and only the others need the context's lock. */
#include "api/push.h"

/* A lane offers its blocks from the first amount on, and insists at its share of the second. */
#define WORTH_HANDING_OVER (48 * KIB)
#define MOST_HELD_BY_LANES (2 * MIB)

/* What a non-blocking call may do, in batches of a lane. */
enum { MOST_STEPS = 16, STEPS_FOR_GROWING = 15 };

/* Before each step of a call, which has taken `steps` so far. */
static int await_room(ask_task *task, size_t steps) {
  if (task->nonblocking && steps >= MOST_STEPS)
    return task_yield(task);
  return task->has_room && !(task->pending & WAIT_FOR_ROOM) ? ASK_OK
                                                            : task_await(task, WAIT_FOR_ROOM);
}

static int hand_over(ask_task *task, const struct locked_lane *held, bool all) {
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
  if (!sender_has_room(task->sender, false))
    task_update(task);
  task_leave(task);
  return ASK_OK;
}

/* The thread's last lane if it can, since that is in its cache, else the first free one. */
static struct locked_lane *take_lane(ask_task *task) {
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
static struct lane *new_lane(ask_task *task) {
  const struct task_identity *identity = &task->sender->party.config.task;
  struct workers *workers = task->nonblocking ? task->sender->party.node->workers : NULL;
  return lane_new(&(struct lane_config){.schema = &identity->schema,
                                        .partitions = identity->partitions,
                                        .terms = task->sender->terms,
                                        .load = task->context->loader->load,
                                        .seed = task->seed,
                                        .budget = &task->budget,
                                        .digests_input = sender_needs_input_digest(task->sender),
                                        .workers = workers});
}

struct slice {
  struct key_column column;
  uint32_t made[LANE_BATCH], sizes[LANE_BATCH];
};

/* Brings any form of batch to starts and sizes. */
static void cut_slice(struct slice *slice, const ask_batch *batch, size_t first, size_t count) {
  struct key_column *column = &slice->column;
  *column = (struct key_column){batch->keys, batch->keys_size, slice->made, slice->sizes, count};
  if (!batch->offsets) {
    column->bytes += first * batch->key_width;
    column->bytes_size -= first * batch->key_width;
    for (uint32_t i = 0; i < count; i++) {
      slice->made[i] = i * (uint32_t)batch->key_width;
      slice->sizes[i] = (uint32_t)batch->key_width;
    }
    return;
  }
  column->starts = batch->offsets + first;
  if (batch->lengths)
    column->sizes = batch->lengths + first;
  else
    for (size_t i = 0; i < count; i++)
      slice->sizes[i] = column->starts[i + 1] - column->starts[i];
}

static int check_slice(ask_task *task, const struct key_column *column, size_t first) {
  if (task->context->loader->is_plainly_valid(column))
    return ASK_OK;
  uint64_t limit = MIN(column->bytes_size, UINT32_MAX);
  for (size_t i = 0; i < column->count; i++) {
    if ((uint64_t)column->starts[i] + column->sizes[i] > limit)
      return task_fail(task, ASK_ERROR_USAGE, "key %zu of the batch lies outside its %zu key bytes",
                       first + i, column->bytes_size);
    if (column->sizes[i] > ASK_MAX_KEY_SIZE)
      return task_fail(task, ASK_ERROR_USAGE, "key %zu of the batch has %u bytes; the limit is %d",
                       first + i, column->sizes[i], ASK_MAX_KEY_SIZE);
  }
  return ASK_OK;
}

static int read_batch(ask_batch *batch, const ask_batch *given, struct failure *failure) {
  if (!given)
    return fail(failure, ASK_ERROR_USAGE, "the batch is NULL");
  if (sized_read(batch, sizeof *batch, given, "ask_batch", failure) || !batch->count)
    return failure->status;
  if (batch->lengths && !batch->offsets)
    return fail(failure, ASK_ERROR_USAGE, "the batch has lengths without offsets");
  if (!batch->offsets && batch->key_width > ASK_MAX_KEY_SIZE)
    return fail(failure, ASK_ERROR_USAGE, "the batch's keys have %zu bytes; the limit is %d",
                batch->key_width, ASK_MAX_KEY_SIZE);
  if (!batch->offsets && !batch->key_width)
    return fail(failure, ASK_ERROR_USAGE, "the batch has neither offsets nor a key_width");
  size_t fixed_size = batch->offsets ? 0 : batch->count * batch->key_width;
  if (!batch->keys_size && !batch->lengths)
    batch->keys_size = batch->offsets ? batch->offsets[batch->count] : fixed_size;
  if (batch->keys_size < fixed_size || (!batch->keys && batch->keys_size))
    return fail(failure, ASK_ERROR_USAGE, "the batch's keys lie outside its key bytes");
  batch->keys = batch->keys ? batch->keys : "";
  return ASK_OK;
}

static int add_tuples(ask_task *task, struct locked_lane *held, const void *source, size_t first,
                      size_t count) {
  const ask_batch *batch = source;
  struct slice slice;
  cut_slice(&slice, batch, first, count);
  int status = check_slice(task, &slice.column, first);
  if (status)
    return status;
  size_t words = held->lane->config.schema->words;
  lane_add(held->lane, &slice.column, batch->values ? batch->values + first * words : NULL);
  return ASK_OK;
}

int task_check_sender(ask_task *task) {
  int status = task_status(task);
  if (!status && !task->sender)
    return task_fail(task, ASK_ERROR_USAGE, "this handle only receives, and cannot send");
  return status;
}

static int tell_types(ask_task *task, struct locked_lane *held, const struct column_types *types) {
  if (memcmp(&held->types, types, sizeof *types) == 0)
    return ASK_OK;
  held->types = *types;
  context_enter(task->context);
  if (sender_learn_types(task->sender, types, &task->failure))
    task_update(task);
  task_leave(task);
  return task->status;
}

int64_t task_push(ask_task *task, struct push push) {
  struct locked_lane *held = take_lane(task);
  /* Only with the lane held is it certain that ask_finish() has yet to empty it. */
  int status = task->finishing ? task_fail(task, ASK_ERROR_USAGE,
                                           "ask_push() was called after the sender had finished")
               : push.types    ? tell_types(task, held, push.types)
                               : ASK_OK;
  size_t taken = 0;
  for (size_t steps = 0; taken < push.count && !status && !(status = await_room(task, steps));
       steps += push.steps) {
    size_t count = MIN(push.count - taken, LANE_BATCH);
    if (!held->lane && !(held->lane = new_lane(task))) {
      status = task_fail(task, ASK_ERROR_MEMORY, "out of memory");
    } else if (lane_is_ready(held->lane)) {
      status = push.add(task, held, push.source, taken, count);
      status = status ? status : hand_over(task, held, false);
      taken += count;
    } else {
      steps += STEPS_FOR_GROWING;
    }
  }
  task->tuples_in += taken;
  pthread_mutex_unlock(&held->lock);
  return status && (status != ASK_AGAIN || !taken) ? status : (int64_t)taken;
}

int64_t ask_push(ask_task *task, const ask_batch *given) {
  static const struct column_types integers = {.of[1].kind = KIND_INTEGER};
  int status = task_check_sender(task);
  if (status)
    return status;
  ask_batch batch = {0};
  struct failure why;
  why.status = ASK_OK;
  if (read_batch(&batch, given, &why))
    return task_fail(task, why.status, "%s", why.message);
  if (task->query && batch.count)
    return task_fail(task, ASK_ERROR_USAGE,
                     "a task with keys and aggregates takes ask_push_rows()");
  return task_push(
      task, (struct push){batch.count, batch.count ? &integers : NULL, add_tuples, &batch, 1});
}

int ask_declare(ask_task *task, const char *text) {
  int status = task_check_sender(task);
  if (status)
    return status;
  if (!text || strlen(text) > ASK_MAX_NAME_SIZE || task->finishing)
    return task_fail(task, ASK_ERROR_USAGE,
                     "ask_declare() takes up to %d bytes of text, before the sender finishes",
                     ASK_MAX_NAME_SIZE);
  context_enter(task->context);
  sender_declare(task->sender, text);
  task_leave(task);
  return ASK_OK;
}

/* Takes a locked lane, and unlocks it. */
static int empty_lane(ask_task *task, struct locked_lane *held, size_t *steps) {
  int status = ASK_OK;
  while (held->lane && !status && !(status = await_room(task, (*steps)++))) {
    bool is_empty = lane_flush(held->lane);
    status = hand_over(task, held, is_empty);
    if (is_empty) {
      task->input_digest += held->lane->input_digest;
      column_lane_free(held->columns);
      lane_free(held->lane);
      held->columns = NULL;
      held->lane = NULL;
    }
  }
  pthread_mutex_unlock(&held->lock);
  return status;
}

static int finish(ask_task *task, bool awaits_verdict) {
  int status = task_check_sender(task);
  if (status)
    return status;
  task->finishing = true;
  size_t steps = 0;
  /* Threads that finish at once share the work in the first round, and wait in the second. */
  for (size_t i = 0; i < MAX_LANES && !status; i++)
    if (pthread_mutex_trylock(&task->lanes[i].lock) == 0)
      status = empty_lane(task, &task->lanes[i], &steps);
  for (size_t i = 0; i < MAX_LANES && !status; i++) {
    pthread_mutex_lock(&task->lanes[i].lock);
    status = empty_lane(task, &task->lanes[i], &steps);
  }
  if (status)
    return status;
  context_enter(task->context);
  sender_finish(task->sender, task->tuples_in, task->input_digest, awaits_verdict);
  task_leave(task);
  return task_await(task, WAIT_FOR_FINISH);
}

int ask_finish(ask_task *task) {
  return finish(task, false);
}

int ask_wait(ask_task *task) {
  int status = task_status(task);
  if (!status && task->sender)
    status = finish(task, true);
  return status ? status : task_await(task, WAIT_FOR_VERDICT);
}
