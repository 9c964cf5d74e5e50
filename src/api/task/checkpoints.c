#include "api/task/checkpoints.h"

#include "api/task/lanes.h"
#include "io/system/clock.h"
#include "io/system/thread.h"

/* A program that was stopped must first look at its input, or it would pass windows unread. */
enum { HEAD_START_MS = 250, LONGEST_DELAY_MS = 3600000 };

void checkpoints_prepare(struct checkpoints *self, struct stamper *stamper, const int64_t *times) {
  pthread_mutex_lock(&self->lock);
  stamper->window = self->watermark.window;
  stamper->passed = self->watermark.claimed.passed_for_sure;
  pthread_mutex_unlock(&self->lock);
  stamper->times = times;
  stamper->clock = time_of_day();
}

void checkpoints_note(struct checkpoints *self, struct stamper *stamper, size_t count) {
  self->late += stamper->late;
  stamper->late = 0;
  int64_t clock = stamper->clock;
  pthread_mutex_lock(&self->lock);
  watermark_note(&self->watermark, stamper->times, count, clock);
  self->has_unmarked = self->is_led;
  if (!self->is_led && clock + watermark_delay(&self->watermark, 0, clock) < self->wakes_at)
    pthread_cond_signal(&self->changed);
  pthread_mutex_unlock(&self->lock);
}

/* With `making` held, so that the position stays. */
static void tell_sender(ask_task *task, bool ends_segment) {
  struct checkpoints *self = task->checkpoints;
  const ask_progress *progress = &self->progress;
  pthread_mutex_lock(&self->lock);
  struct checkpoint checkpoint = {
      watermark_claim(&self->watermark, progress->pace, time_of_day()),
      {.tuples_in = task->tuples_in, .late = self->late, progress->bad_records, progress->gaps},
      .is_stopping = progress->is_stopping,
      {self->position, (uint32_t)progress->position_size}};
  pthread_mutex_unlock(&self->lock);
  context_enter(task->context);
  sender_checkpoint(task->sender, &checkpoint, ends_segment);
  task_update(task);
  task_leave(task);
}

/* With `lock` held. */
static int64_t delay_of(const struct checkpoints *self) {
  return MIN(watermark_delay(&self->watermark, self->progress.pace, time_of_day()),
             LONGEST_DELAY_MS);
}

static int64_t read_delay(struct checkpoints *self) {
  pthread_mutex_lock(&self->lock);
  int64_t delay = delay_of(self);
  pthread_mutex_unlock(&self->lock);
  return delay;
}

/* With `making` held. It does nothing if pushes have gone past the position. */
static void make_checkpoint(ask_task *task) {
  for (size_t i = 0; i < MAX_LANES; i++)
    pthread_mutex_lock(&task->lanes[i].lock);
  pthread_mutex_lock(&task->checkpoints->lock);
  bool is_made = !task->checkpoints->has_unmarked && !task->finishing;
  pthread_mutex_unlock(&task->checkpoints->lock);
  for (size_t i = 0; i < MAX_LANES && is_made; i++)
    is_made = !task_empty_lane(task, &task->lanes[i], NULL);
  if (is_made)
    tell_sender(task, true);
  for (size_t i = 0; i < MAX_LANES; i++)
    pthread_mutex_unlock(&task->lanes[i].lock);
}

static void sleep_for(struct checkpoints *self, int64_t ms) {
  uint64_t until = clock_now() + (uint64_t)ms * MILLISECOND;
  self->wakes_at = time_of_day() + ms;
  if (!self->is_closing)
    pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC,
                           &(struct timespec){(time_t)(until / SECOND), (long)(until % SECOND)});
}

static void *keep_time(void *argument) {
  ask_task *task = argument;
  struct checkpoints *self = task->checkpoints;
  pthread_setname_np(pthread_self(), "ask-windows");
  pthread_mutex_lock(&self->lock);
  for (bool has_yielded = false; !self->is_closing && !task->status && !task->finishing;) {
    int64_t delay = delay_of(self);
    if (delay || (self->is_led && !has_yielded)) {
      has_yielded = !delay;
      sleep_for(self, self->is_led ? delay + HEAD_START_MS : delay);
      continue;
    }
    has_yielded = false;
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_lock(&self->making);
    if (!read_delay(self))
      make_checkpoint(task);
    pthread_mutex_unlock(&self->making);
    pthread_mutex_lock(&self->lock);
  }
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

void checkpoints_tick(ask_task *task) {
  struct checkpoints *self = task->checkpoints;
  if (!self || self->has_thread || !self->watermark.window ||
      pthread_mutex_trylock(&self->making) != 0)
    return;
  if (!read_delay(self))
    make_checkpoint(task);
  pthread_mutex_unlock(&self->making);
}

void checkpoints_start(ask_task *task) {
  if (!task->sender || !task->sender->has_joined_all || !sender_segments(task->sender) ||
      task->checkpoints || task->is_closing || task->failure.status)
    return;
  struct checkpoints *self = calloc(1, sizeof *self);
  if (!self) {
    fail_no_memory(&task->failure);
    return;
  }
  const struct task_identity *identity = &task->sender->party.config.task;
  struct borrowed position = sender_segments(task->sender)->resumed_at;
  pthread_mutex_init(&self->making, NULL);
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->changed, NULL);
  watermark_init(&self->watermark, identity->window, identity->lateness, time_of_day());
  memcpy(self->position, position.bytes, self->progress.position_size = position.size);
  task->checkpoints = self;
  if (!identity->window || !task->context->has_thread)
    return;
  int error = thread_start(&self->thread, keep_time, task);
  self->has_thread = !error;
  if (error)
    fail(&task->failure, ASK_ERROR_SYSTEM, "cannot start a thread: %s", error_show(error).text);
}

void checkpoints_free(ask_task *task) {
  context_enter(task->context);
  task->is_closing = true;
  context_leave(task->context);
  struct checkpoints *self = task->checkpoints;
  if (!self)
    return;
  pthread_mutex_lock(&self->lock);
  self->is_closing = true;
  pthread_cond_signal(&self->changed);
  pthread_mutex_unlock(&self->lock);
  if (self->has_thread)
    pthread_join(self->thread, NULL);
  pthread_cond_destroy(&self->changed);
  pthread_mutex_destroy(&self->lock);
  pthread_mutex_destroy(&self->making);
  task->checkpoints = NULL;
  free(self);
}

int checkpoints_note_end(ask_task *task) {
  struct checkpoints *self = task->checkpoints;
  pthread_mutex_lock(&self->making);
  if (self->has_unmarked && self->progress.position_size)
    task_fail(task, ASK_ERROR_USAGE, "ask_checkpoint() must follow the last push");
  else
    tell_sender(task, false);
  pthread_mutex_unlock(&self->making);
  return task->status;
}

void checkpoints_stats(struct checkpoints *self, ask_stats *stats) {
  const struct watermark *watermark = &self->watermark;
  pthread_mutex_lock(&self->lock);
  stats->late_records = self->late;
  stats->bad_records = self->progress.bad_records;
  stats->lag_ms =
      claim_lag(&watermark->claimed, watermark->claimed_at, watermark->lateness, time_of_day());
  pthread_mutex_unlock(&self->lock);
}

/* Only then is it known whether the task has checkpoints. */
static int await_welcome(ask_task *task) {
  int status = task_check_sender(task);
  return status || task->checkpoints || task->has_room ? status : task_await(task, WAIT_FOR_OPEN);
}

static void take_note(struct checkpoints *self, const ask_progress *progress) {
  pthread_mutex_lock(&self->lock);
  self->progress = *progress;
  if (progress->position_size)
    memmove(self->position, progress->position, progress->position_size);
  self->is_led = true;
  self->has_unmarked = false;
  pthread_mutex_unlock(&self->lock);
}

static int read_progress(ask_progress *progress, const ask_progress *given, struct failure *why) {
  if (OPTIONS_READ(progress, given, ask_progress, why))
    return why->status;
  check_range("the size of a position", progress->position_size, ASK_MAX_POSITION_SIZE + 1, why);
  check_range("the pace", progress->pace, ASK_PACE_UNORDERED + 1, why);
  if (progress->position_size && !progress->position)
    fail(why, ASK_ERROR_USAGE, "the position is NULL");
  return why->status;
}

int64_t ask_checkpoint(ask_task *task, const ask_progress *given) {
  int status = await_welcome(task);
  if (status)
    return status;
  ask_progress progress;
  struct failure why;
  why.status = ASK_OK;
  if (read_progress(&progress, given, &why))
    return task_fail(task, why.status, "%s", why.message);
  struct checkpoints *self = task->checkpoints;
  if (!self)
    return LONGEST_DELAY_MS;
  if (!task->sender->orders.id[0])
    progress.position_size = 0;
  pthread_mutex_lock(&self->making);
  take_note(self, &progress);
  /* Without a position, a batch task's sender would push the same again after a restart. */
  bool may_make = self->watermark.window || progress.position_size;
  if (may_make && (!read_delay(self) || task->wants_checkpoint))
    make_checkpoint(task);
  int64_t delay = may_make ? MAX(read_delay(self), 1) : LONGEST_DELAY_MS;
  pthread_mutex_unlock(&self->making);
  return task->status ? task->status : delay;
}

int64_t ask_resume(ask_task *task, const void **position) {
  *position = NULL;
  int status = await_welcome(task);
  struct checkpoints *self = status ? NULL : task->checkpoints;
  if (!self || !task->sender->orders.id[0])
    return status;
  struct borrowed resumed = sender_segments(task->sender)->resumed_at;
  pthread_mutex_lock(&self->making);
  if (!self->is_led)
    take_note(self,
              &(ask_progress){.position = resumed.bytes, resumed.size, .pace = ASK_PACE_BEHIND});
  pthread_mutex_unlock(&self->making);
  *position = resumed.bytes;
  return resumed.size;
}
