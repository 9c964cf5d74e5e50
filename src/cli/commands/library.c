#include "cli/commands/library.h"

#include "cli/format.h"
#include "cli/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

ask_context *open_context(const struct settings *settings, const char *backend,
                          ask_context_info *info, struct failure *failure) {
  ask_context_options options = {.size = sizeof options,
                                 .backend = backend,
                                 .device = settings->device,
                                 .kernels = settings->kernels,
                                 .key_file = settings->key_file,
                                 .insecure = settings->insecure};
  ask_context *context = NULL;
  int status = ask_context_open(&context, &options);
  if (status == ASK_OK && info) {
    *info = (ask_context_info){.size = sizeof *info};
    status = ask_context_describe(context, info);
  }
  if (status == ASK_OK)
    return context;
  failure_set(failure, "%s", ask_context_error(context));
  ask_context_close(context);
  return NULL;
}

static char *join_with_commas(const struct list *list) {
  size_t size = 1;
  for (size_t i = 0; i < list->count; i++)
    size += strlen(list->items[i]) + 1;
  char *joined = calloc(1, size), *end = joined;
  for (size_t i = 0; joined && i < list->count; i++)
    end = stpcpy(stpcpy(end, i ? "," : ""), list->items[i]);
  return joined;
}

/* A comma that a space follows is part of a name, which the library then needs in quotes. */
static char *join_keys(const struct list *keys) {
  char *list = join_with_commas(keys), *joined = list ? calloc(4, strlen(list) + 1) : NULL,
       *end = joined;
  for (const char *name = list; joined && *name;) {
    size_t size = 0;
    for (bool is_quoted = false;
         name[size] && (name[size] != ',' || is_quoted || name[size + 1] == ' '); size++)
      is_quoted ^= *name == '"' && name[size] == '"';
    end = *name == '"' ? mempcpy(end, name, size) : csv_field_write(end, name, size, ',');
    end = stpcpy(end, name[size] ? "," : "");
    name += size + (name[size] != '\0');
  }
  free(list);
  return joined;
}

ask_task *open_task(const struct settings *settings, ask_context *context, const char *window_file,
                    struct failure *failure) {
  char *to = join_with_commas(&settings->to), *keys = join_keys(&settings->keys),
       *aggregates = join_with_commas(&settings->aggregates);
  bool is_table = settings->aggregates.count > 0;
  ask_task_options options = {
      .size = sizeof options,
      .context = context,
      .name = settings->task,
      .run = settings->run,
      .listen = settings->listen,
      .to = settings->to.count ? to : NULL,
      .keys = is_table ? keys : NULL,
      .aggregates = is_table ? aggregates : NULL,
      .value_type = ASK_VALUE_TEXT,
      .spill_dir = settings->spill_dir,
      .op = settings->command->bit == FOR_WORDCOUNT ? ASK_OP_COUNT : (ask_op)settings->op,
      .decimals = is_table ? 0 : (uint32_t)settings->decimals,
      .senders = (uint32_t)settings->senders,
      .rank = settings->rank == NOT_GIVEN ? 0 : (uint32_t)settings->rank,
      .has_rank = settings->rank != NOT_GIVEN,
      .defer_verdict = settings->command->bit == FOR_RECV && !settings->window_ms,
      .partition = (uint32_t)settings->partition,
      .partitions = (uint32_t)settings->partitions,
      .timeout_ms = settings->timeout_ms,
      .join_timeout_ms =
          settings->follow && !settings->join_timeout_ms ? UINT64_MAX : settings->join_timeout_ms,
      .deadline_ms = settings->deadline_ms,
      .memory_limit = settings->memory_limit,
      .switch_address = settings->switch_address,
      .via = settings->via,
      .window_ms = settings->window_ms,
      .lateness_ms = settings->lateness_ms,
      .id = settings->id,
      .state_dir = settings->state_dir,
      .window_file = window_file,
      .layout = settings->layout,
      .cells = (uint32_t)settings->cells,
      .combine = settings->no_combine ? ASK_OFF : ASK_TOGGLE_DEFAULT,
      .combiner_memory = settings->combiner_memory,
      .replay_memory = settings->replay_memory,
      .threads = (uint32_t)MIN(settings->threads, ASK_MAX_THREADS),
  };
  ask_task *task = NULL;
  int status = to && keys && aggregates ? ask_task_open(&task, &options) : ASK_ERROR_MEMORY;
  free(to);
  free(keys);
  free(aggregates);
  if (task_succeeded(task, status, failure))
    return task;
  failure->is_usage = is_table && status == ASK_ERROR_USAGE;
  ask_task_close(task);
  return NULL;
}

bool task_succeeded(ask_task *task, int64_t status, struct failure *failure) {
  if (status >= 0)
    return true;
  const char *message = task ? ask_task_error(task) : "";
  return FAIL(failure, "%s", *message ? message : ask_status_name((int)status));
}

/* Its error stays with the task. */
static void *finish(void *task) {
  ask_wait(task);
  return NULL;
}

bool finish_and_wait(ask_task *task, unsigned threads, struct failure *failure) {
  run_parallel(threads, finish, task);
  return task_succeeded(task, ask_wait(task), failure);
}

void announce_address(const char *what, const char *asked, const char *real) {
  const char *port = strrchr(asked, ':');
  if ((port && strtoul(port + 1, NULL, 10) == 0) || isatty(STDERR_FILENO))
    say_without_waiting(what, real);
}
