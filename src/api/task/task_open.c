/* Opening and closing a task. */
#include "api/context_switch.h"
#include "api/shared_context.h"
#include "api/task/checkpoints.h"
#include "api/task/state_path.h"
#include "api/task/task.h"
#include "io/files/spill_file.h"
#include "io/system/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* Bytes that are yet to be delivered, at which pushing waits. */
#define MOST_BACKLOG (2 * MIB)
enum { CELLS_BEHIND_COMBINER = 64 };

static void on_change(void *task) {
  checkpoints_start(task);
  task_update(task);
}

static int64_t read_clock(void *user) {
  (void)user;
  return time_of_day();
}

/* Cells find few repeats in what such a combiner gives up, and there is no link to spare. A small
 * lease costs little to clear and drain, and the sender soon learns if it keeps nothing. A device
 * with a layout of its own is left to show what it would keep in a rack. */
static void embed_switch(ask_task *task, struct task_settings *settings) {
  struct lease_request *lease = &settings->receiver.lease;
  if (!context_embed_switch(task->context, &task->failure) && settings->combines_all &&
      !lease->wants_cells && task->context->roles.controller.capabilities.any_layout)
    lease->cells = CELLS_BEHIND_COMBINER;
}

static void open_parties(ask_task *task, struct task_settings *settings,
                         const ask_task_options *options, bool is_private) {
  ask_context *context = task->context;
  struct node *node = &context->loop.node;
  struct party_config *party = &settings->receiver.party;
  party->on_change = on_change;
  party->user = task;
  party->clock = read_clock;
  party->backend = context->choice;
  if (is_private)
    snprintf(party->task.name, sizeof party->task.name, "#%" PRIu64, ++context->private_names);
  if (settings->listen.count) {
    settings->receiver.listener = task->listener =
        listener_acquire(&context->loop, &settings->listen, &task->failure);
  }
  if (settings->receives && !settings->receiver.lease.controller.count && !task->failure.status)
    embed_switch(task, settings);
  if (settings->receives && options->spill_dir && !task->failure.status)
    settings->receiver.disk = spill_file_open(options->spill_dir, &task->failure);
  if (task->listener && party->task.window && !task->failure.status)
    settings->receiver.vault =
        open_state_of(&party->task, listener_endpoint(task->listener).addresses[0].port,
                      options->state_dir, options->window_file, &task->failure);
  if (settings->receives && !task->failure.status) {
    worker_pool_allow(&context->loop.pool, context->has_thread ? settings->receiver.shards : 0);
    task->memory_limit = settings->receiver.memory_limit;
    task->receiver = receivers_open(&context->roles.receivers, &settings->receiver, &task->failure);
    loop_settle(&context->loop); /* So that its own sender finds it ready. */
  }
  if (settings->sends && !task->failure.status) {
    task->budget.limit = settings->combiner_memory;
    randombytes_buf(&task->seed, sizeof task->seed);
    /* Others of its name may listen elsewhere in this context. */
    struct endpoint own = task->listener ? listener_endpoint(task->listener) : (struct endpoint){0};
    bool is_own = !settings->receivers && party->task.partitions == 1;
    struct sender_config config = {
        *party,       settings->rank,          is_own ? &own : settings->receivers,
        MOST_BACKLOG, settings->replay_memory, settings->via,
        options->id,  &task->tuples_in};
    if (!(task->sender = sender_open(node, &config)))
      fail_no_memory(&task->failure);
  }
}

int ask_task_open(ask_task **out, const ask_task_options *given) {
  ask_task *task = *out = aligned_alloc(_Alignof(ask_task), sizeof *task);
  if (!task)
    return ASK_ERROR_MEMORY;
  memset(task, 0, sizeof *task);
  task->event_fd = -1;
  pthread_cond_init(&task->changed, NULL);
  pthread_mutex_init(&task->stream_lock, NULL);
  for (size_t i = 0; i < MAX_LANES; i++)
    pthread_mutex_init(&task->lanes[i].lock, NULL);

  ask_task_options options;
  if (!OPTIONS_READ(&options, given, ask_task_options, &task->failure))
    task->context = context_take(options.context, &task->failure);
  task->shares_context = !options.context;
  if (!task->context) {
    task->status = task->failure.status;
    return task->status;
  }
  task->nonblocking = options.nonblocking;

  struct task_settings settings;
  task_settings_read(&settings, &options, task->context->backend.table.lease != NULL,
                     &task->failure);
  task->query = settings.query;
  context_enter(task->context);
  if (!task->failure.status)
    open_parties(task, &settings, &options,
                 !options.name && !options.to && !options.listen && settings.sends &&
                     settings.receives);
  task_update(task);
  context_leave(task->context);
  free(settings.receivers);
  return task->nonblocking || options.open_in_background ? task->status
                                                         : task_await(task, WAIT_FOR_OPEN);
}

void ask_task_close(ask_task *task) {
  if (!task || (task->context && context_is_foreign(task->context)))
    return;
  if (task->context)
    checkpoints_free(task);
  /* First, since the context's workers may get their memory. */
  for (size_t i = 0; i < MAX_LANES; i++) {
    column_lane_free(task->lanes[i].columns);
    lane_free(task->lanes[i].lane);
    pthread_mutex_destroy(&task->lanes[i].lock);
  }
  ask_cursor_close(task->cursor);
  if (task->context) {
    context_enter(task->context);
    sender_close(task->sender);
    receiver_close(task->receiver);
    listener_release(task->listener);
    context_leave(task->context);
    if (task->shares_context)
      shared_context_release(task->context);
  }
  free(task->query);
  pthread_mutex_destroy(&task->stream_lock);
  if (task->event_fd >= 0)
    close(task->event_fd);
  pthread_cond_destroy(&task->changed);
  free(task);
}
