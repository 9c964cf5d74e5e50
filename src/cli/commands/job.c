#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/outputs.h"
#include "cli/commands/progress.h"
#include "cli/commands/stats.h"
#include "cli/commands/style.h"
#include "cli/deadline.h"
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
};

static bool join_task(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  job->context = open_context(settings, settings->backend, &job->context_info, failure);
  if (!job->context || !(job->task = open_task(settings, job->context, failure)))
    return false;
  job->task_info.size = sizeof job->task_info;
  if (!task_succeeded(job->task, ask_task_describe(job->task, &job->task_info), failure))
    return false;
  if (settings->listen)
    announce_address("listening on ", settings->listen, job->task_info.address);
  job->progress.task = job->task;
  return true;
}

static bool send_input(struct job *job, struct failure *failure) {
  const struct settings *settings = job->settings;
  const struct scanner *scanner = scanner_find(job->context_info.simd);
  struct feed_options options = {.paths = settings->files.items,
                                 .path_count = settings->files.count,
                                 .dialect = &job->dialect,
                                 .scanner = scanner ? scanner : &scanner_portable,
                                 .threads = (unsigned)settings->threads,
                                 .stop_fd = -1,
                                 .progress = &job->progress.feed};
  if (!describe_input(&job->dialect, settings, job->task, failure) ||
      !feed_task(job->task, &options, &job->input, failure))
    return false;
  job->progress.input_ended = true;
  return finish_and_wait(job->task, options.threads, failure);
}

static bool await_verdict(struct job *job, struct failure *failure) {
  job->stats.size = sizeof job->stats;
  return task_succeeded(job->task, ask_wait(job->task), failure) &&
         task_succeeded(job->task, ask_task_stats(job->task, &job->stats), failure);
}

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

static void print_notes(const struct job *job, bool received) {
  if (job->formulas && !job->settings->escape_formulas)
    fprintf(stderr,
            "ask: note: put ' before %llu key%s that a spreadsheet would run as a formula; "
            "--no-escape-formulas keeps keys as they came\n",
            (unsigned long long)job->formulas, job->formulas == 1 ? "" : "s");
  print_closing_line(&job->stats, job->context_info.backend, received,
                     monotonic_seconds() - job->start);
}

bool run_job(const struct settings *settings, struct failure *failure) {
  bool sends = settings->command->bit != FOR_RECV, receives = settings->command->bit != FOR_SEND;
  struct job job = {.settings = settings, .start = monotonic_seconds()};
  deadline_start(settings->deadline_ms);

  progress_start(&job.progress, settings);
  bool done = outputs_open(&job.outputs, settings, failure) && join_task(&job, failure) &&
              (!sends || send_input(&job, failure)) && await_verdict(&job, failure) &&
              (!receives || prepare_result(&job, failure));
  progress_stop(&job.progress);

  done = done &&
         stats_write(&job.outputs.stats, settings->command->bit, job.context_info.backend,
                     &job.stats, monotonic_seconds() - job.start, failure) &&
         (!receives || write_result(&job, failure));
  outputs_close(&job.outputs);
  if (done) {
    deadline_met();
    print_notes(&job, receives);
  } else if (job.task) {
    ask_cancel(job.task, failure->for_peers);
  }

  sorter_free(job.sorted);
  result_style_free(&job.style);
  headings_free(&job.input.headings);
  ask_task_close(job.task);
  ask_context_close(job.context);
  return done;
}
