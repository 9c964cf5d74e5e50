#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/outputs.h"
#include "cli/commands/progress.h"
#include "cli/commands/stats.h"
#include "cli/commands/stopper.h"
#include "cli/commands/windows.h"
#include "cli/deadline.h"
#include "cli/input/default_id.h"
#include "cli/input/feed.h"
#include "cli/output/order.h"
#include "cli/output/print.h"
#include "cli/system.h"

#include <stdio.h>
#include <unistd.h>

struct job {
  const struct settings *settings;
  double start;
  struct outputs outputs;
  ask_context *context;
  ask_context_info context_info;
  ask_task *task;
  ask_task_info task_info;
  struct progress progress;
  ask_stats stats;
  struct dialect dialect;
  struct findings input;
  struct result result;
  struct result_style style;
  struct sort_room room;
  struct sorter *sorted;
  uint64_t formulas; /* Keys that were escaped. */
  struct stopper stopper;
  struct task_metrics metrics;
  struct windows windows;
};

/* Unlike a pipe, they can be read again, and they end. */
static bool reads_plain_files(const struct settings *settings) {
  bool are_plain = !settings->follow && !settings->listen;
  for (size_t i = 0; are_plain && i < settings->files.count; i++) {
    const char *path = settings->files.items[i];
    struct stat file;
    are_plain = (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &file) : stat(path, &file)) != 0 ||
                S_ISREG(file.st_mode);
  }
  return are_plain;
}

/* Part of the result of `ask reduce` on plain files must not pass for all of it. */
static bool stops_cleanly(const struct settings *settings, bool has_windows) {
  return settings->follow || (has_windows && (settings->to.count || !reads_plain_files(settings)));
}

static void announce_metrics(const struct job *job) {
  if (job->settings->metrics)
    announce_address("metrics on ", job->settings->metrics, job->metrics.server.address);
}

static bool join_task(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  if ((stops_cleanly(settings, settings->window_ms) &&
       !stopper_start(&job->stopper, settings, NULL, failure)) ||
      !(job->context = open_context(settings, settings->backend, &job->context_info, failure)) ||
      !task_metrics_start(&job->metrics, settings, job->context_info.has_secret, failure))
    return false;
  if (!settings->listen)
    announce_metrics(job);
  const char *window_file = job->outputs.result.is_log ? settings->output : NULL;
  if (!(job->task = open_task(settings, job->context, window_file, failure)))
    return false;
  stopper_set_task(&job->stopper, job->task);
  job->task_info.size = sizeof job->task_info;
  if (!task_succeeded(job->task, ask_task_describe(job->task, &job->task_info), failure))
    return false;
  job->progress.task = job->metrics.task = job->task;
  if (settings->listen) {
    announce_address("listening on ", settings->listen, job->task_info.address);
    announce_metrics(job);
  }
  return job->stopper.settings || !stops_cleanly(settings, job->task_info.window_ms) ||
         stopper_start(&job->stopper, settings, job->task, failure);
}

static bool feed_input(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  if (settings->follow && job->outputs.result.is_log)
    say_without_waiting(
        "ask: note: ",
        "a restart reads the files from their start, and adds their windows to --output again");
  const struct scanner *scanner = scanner_find(job->context_info.simd);
  struct feed_options options = {.paths = settings->files.items,
                                 .path_count = settings->files.count,
                                 .dialect = &job->dialect,
                                 .scanner = scanner ? scanner : &scanner_portable,
                                 .threads = (unsigned)settings->threads,
                                 .progress = &job->progress.feed,
                                 .follows = settings->follow,
                                 .has_id = settings->id,
                                 .stop_fd = job->stopper.settings ? job->stopper.stop_fd : -1};
  bool is_fed = feed_task(job->task, &options, &job->input, failure);
  job->progress.input_ended = true;
  stopper_end(&job->stopper);
  return is_fed;
}

static bool send_input(struct job *job, struct failure *failure) {
  return feed_input(job, failure) &&
         finish_and_wait(job->task, (unsigned)job->settings->threads, failure);
}

static bool take_stats(struct job *job, struct failure *failure) {
  job->stats.size = sizeof job->stats;
  return task_succeeded(job->task, ask_task_stats(job->task, &job->stats), failure);
}

static bool write_stats(struct job *job, struct failure *failure) {
  return stats_write(&job->outputs.stats, job->settings, job->task_info.window_ms,
                     job->context_info.backend, &job->stats, monotonic_seconds() - job->start,
                     failure);
}

/* ---- One result ----------------------------------------------------------------------------- */

/* All that can go wrong before the first byte is printed. */
static bool prepare_result(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  const struct line_style *style = &job->style.line;
  job->result = (struct result){job->task, job->stats.keys, (unsigned)settings->threads};
  if (!describe_output(&job->style, settings, job->task, &job->dialect, &job->input.headings,
                       isatty(job->outputs.result.fd), failure))
    return false;
  if (!settings->sort && settings->top == NOT_GIVEN)
    return !result_needs_checking(settings, style->format, !job->input.has_quoting) ||
           check_result(&job->result, style, failure);
  job->room = (struct sort_room){job->task_info.memory_limit, job->stats.memory, job->stats.memory,
                                 settings->spill_dir, job->result.threads};
  job->sorted = order_result(&job->result, style, (struct order){settings->sort, settings->top},
                             &job->room, &job->formulas, failure);
  job->stats.memory = job->room.peak;
  return job->sorted != NULL;
}

/* The task can still fail meanwhile, as when a sender too many comes. */
static bool write_result(struct job *job, struct failure *failure) {
  struct destination *result = &job->outputs.result;
  const struct line_style *style = &job->style.line;
  bool printed = print_header(result, style, &job->formulas, failure) &&
                 (job->sorted ? print_sorted(result, job->sorted, failure)
                              : print_result(result, &job->result, style, &job->formulas, failure));
  return task_succeeded(job->task, ask_test(job->task), failure) && printed &&
         destination_commit(result, failure) &&
         task_succeeded(job->task, ask_confirm(job->task), failure);
}

static bool run_to_verdict(struct job *job, struct failure *failure) {
  bool sends = !job->settings->listen, receives = !job->settings->to.count;
  bool done = (!sends || send_input(job, failure)) &&
              task_succeeded(job->task, ask_wait(job->task), failure) && take_stats(job, failure) &&
              (!receives || prepare_result(job, failure));
  progress_stop(&job->progress);
  return done && write_stats(job, failure) && (!receives || write_result(job, failure));
}

/* ---- Windows -------------------------------------------------------------------------------- */

struct feeder {
  struct job *job;
  bool has_failed_first;
  struct failure failure;
};

static void *feed_beside(void *shared) {
  struct feeder *feeder = shared;
  ask_task *task = feeder->job->task;
  if (!feed_input(feeder->job, &feeder->failure) ||
      !task_succeeded(task, ask_finish(task), &feeder->failure)) {
    feeder->has_failed_first = !*ask_task_error(task);
    ask_cancel(task, feeder->failure.for_peers);
  }
  return NULL;
}

static bool print_while_feeding(struct job *job, struct failure *failure) {
  struct feeder feeder = {.job = job};
  pthread_t thread;
  int error = pthread_create(&thread, NULL, feed_beside, &feeder);
  if (error)
    return FAIL(failure, "cannot start a thread: %s", strerror(error));
  bool printed = windows_print(&job->windows, failure);
  if (!printed)
    ask_cancel(job->task, failure->for_peers);
  pthread_join(thread, NULL);
  if (feeder.has_failed_first)
    *failure = feeder.failure;
  return printed && !feeder.has_failed_first;
}

static bool run_windows(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  struct windows *windows = &job->windows;
  *windows = (struct windows){settings,
                              job->task,
                              &job->dialect,
                              &job->input.headings,
                              &job->outputs.result,
                              &job->metrics,
                              .is_live = !reads_plain_files(settings)};
  if (!windows_open(windows, failure))
    return false;
  bool printed = settings->listen ? windows_print(windows, failure)
                 : windows->is_live
                     ? print_while_feeding(job, failure)
                     : feed_input(job, failure) &&
                           task_succeeded(job->task, ask_finish(job->task), failure) &&
                           windows_print(windows, failure);
  return printed && take_stats(job, failure) && write_stats(job, failure) &&
         destination_commit(&job->outputs.result, failure);
}

/* ---- The whole ------------------------------------------------------------------------------ */

/* A batch receiver that was restarted has nothing, so all can be sent again. */
static bool should_start_over(const struct job *job) {
  const struct settings *settings = job->settings;
  for (size_t i = 0; i < settings->files.count; i++)
    if (strcmp(settings->files.items[i], "-") == 0)
      return false;
  return settings->id && job->task && !job->task_info.window_ms && reads_plain_files(settings) &&
         ask_test(job->task) == ASK_ERROR_PEER &&
         strstr(ask_task_error(job->task), "has no record of this sender");
}

static bool attempt(const struct settings *settings, double start, bool *starts_over,
                    struct failure *failure) {
  bool receives = !settings->to.count;
  struct job job = {.settings = settings, .start = start};
  progress_start(&job.progress, settings);
  bool done = outputs_open(&job.outputs, settings, failure) && join_task(&job, failure) &&
              (settings->listen || describe_input(&job.dialect, settings, job.task, failure)) &&
              (receives && settings->window_ms ? run_windows(&job, failure)
                                               : run_to_verdict(&job, failure));
  progress_stop(&job.progress);
  outputs_close(&job.outputs);
  *starts_over = !done && should_start_over(&job);
  if (done) {
    deadline_met();
    note_formulas(settings, job.formulas);
    print_closing_line(&job.stats, job.context_info.backend, receives && !settings->window_ms,
                       monotonic_seconds() - start);
  } else if (job.task) {
    ask_cancel(job.task, failure->for_peers);
  }

  stopper_end(&job.stopper);
  task_metrics_stop(&job.metrics);
  windows_close(&job.windows);
  sorter_free(job.sorted);
  result_style_free(&job.style);
  headings_free(&job.input.headings);
  ask_task_close(job.task);
  ask_context_close(job.context);
  return done;
}

bool run_job(const struct settings *given, struct failure *failure) {
  struct settings settings = *given;
  char id[ASK_MAX_NAME_SIZE + 1];
  if (settings.follow && settings.to.count && !settings.id && settings.rank == NOT_GIVEN)
    settings.id = default_id(id, settings.files.items, settings.files.count);
  double start = monotonic_seconds();
  deadline_start(settings.deadline_ms);
  for (bool starts_over; !attempt(&settings, start, &starts_over, failure);) {
    if (!starts_over)
      return false;
    say_without_waiting("ask: warning: ",
                        "the receiver was restarted, so the files are sent again from their start");
  }
  return true;
}
