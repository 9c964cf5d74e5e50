/* Pushing and finishing. */
#include "api/task/push.h"

#include "api/task/checkpoints.h"

enum { STEPS_FOR_GROWING = 15 };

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
  struct failure why;
  why.status = ASK_OK;
  if (stamper_stamp(&held->lane->stamper, &slice.column, &why))
    return task_fail(task, why.status, "%s", why.message);
  size_t words = held->lane->config.schema->words;
  lane_add(held->lane, &slice.column, batch->values ? batch->values + first * words : NULL);
  return ASK_OK;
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

static int add_to_lane(ask_task *task, struct locked_lane *held, const struct push *push,
                       size_t first, size_t count) {
  struct checkpoints *checkpoints = task->checkpoints;
  struct stamper *stamper = &held->lane->stamper;
  if (checkpoints)
    checkpoints_prepare(checkpoints, stamper, push->times ? push->times + first : NULL);
  if (push->times && !stamper->window)
    return task_fail(task, ASK_ERROR_USAGE,
                     "the tuples have times, and the receiver has no windows");
  int status = push->add(task, held, push->source, first, count);
  if (checkpoints && !status)
    checkpoints_note(checkpoints, stamper, count);
  return status ? status : task_hand_over(task, held, false);
}

int64_t task_push(ask_task *task, struct push push) {
  struct locked_lane *held = task_take_lane(task);
  /* Only with the lane held is it certain that ask_finish() has yet to empty it. */
  int status = task->finishing ? task_fail(task, ASK_ERROR_USAGE,
                                           "ask_push() was called after the sender had finished")
               : push.types    ? tell_types(task, held, push.types)
                               : ASK_OK;
  size_t taken = 0;
  for (size_t steps = 0; taken < push.count && !status && !(status = task_await_room(task, steps));
       steps += push.steps) {
    size_t count = MIN(push.count - taken, LANE_BATCH);
    if (!held->lane && !(held->lane = task_new_lane(task))) {
      status = task_fail(task, ASK_ERROR_MEMORY, "out of memory");
    } else if (lane_is_ready(held->lane)) {
      status = add_to_lane(task, held, &push, taken, count);
      taken += count;
    } else {
      steps += STEPS_FOR_GROWING;
    }
  }
  task->tuples_in += taken;
  pthread_mutex_unlock(&held->lock);
  checkpoints_tick(task);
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
  return task_push(task, (struct push){batch.count, batch.count ? &integers : NULL, add_tuples,
                                       &batch, 1, batch.times});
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

/* Takes a locked lane, and unlocks it. Room in a log of segments comes only once they end. */
static int empty_lane(ask_task *task, struct locked_lane *held, size_t *steps) {
  int status = task_empty_lane(task, held, task->checkpoints ? NULL : steps);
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
  if (status || (task->checkpoints && (status = checkpoints_note_end(task))))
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
  if (!status && !task->sender && task_windows(task))
    return task_fail(task, ASK_ERROR_USAGE, "a receiver with windows has no verdict to wait for");
  if (!status && task->sender)
    status = finish(task, true);
  return status ? status : task_await(task, WAIT_FOR_VERDICT);
}
