#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/commands/outputs.h"
#include "cli/commands/progress.h"
#include "cli/commands/stats.h"
#include "cli/deadline.h"
#include "cli/input/feed.h"
#include "cli/output/print.h"
#include "cli/output/sort.h"
#include "cli/output/top.h"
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
  struct totals totals;
  struct line_style style;
  uint64_t formulas; /* Keys that were escaped. */
};

static size_t csv_file_count(const struct settings *settings) {
  size_t count = 0;
  for (size_t i = 0; i < settings->files.count && !settings->words; i++)
    count += format_of_file((enum format)settings->format, settings->files.items[i]) == FORMAT_CSV;
  return count;
}

static enum format output_format(const struct settings *settings) {
  if (settings->output_format)
    return (enum format)settings->output_format;
  /* Where nothing is read as records, --format is about the output. */
  bool has_records = settings->command->bit == FOR_REDUCE;
  enum format named = settings->output ? format_by_name(settings->output) : FORMAT_DEFAULT;
  if (named && (has_records || !settings->format))
    return named;
  if (settings->format)
    return (enum format)settings->format;
  return csv_file_count(settings) ? FORMAT_CSV : FORMAT_TSV;
}

/* Words, and fields of TSV, are sure to fit TSV. */
static bool keys_need_checking(const struct settings *settings, enum format format) {
  return format == FORMAT_JSONL ||
         (format == FORMAT_TSV && (settings->listen || csv_file_count(settings)));
}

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
  struct dialect dialect = {
      .format = settings->words ? FORMAT_WORDS : (enum format)settings->format,
      .delimiter = (char)settings->delimiter,
      .encoding = settings->encoding,
      .skip = settings->skip,
      .header = settings->header,
      .keys = settings->keys.items,
      .key_count = settings->keys.count,
      .value = settings->value,
      .counting = job->task_info.op == ASK_OP_COUNT,
      .numbers = {(unsigned)settings->decimals, settings->decimal_comma},
  };
  struct feed_options options = {.paths = settings->files.items,
                                 .path_count = settings->files.count,
                                 .dialect = &dialect,
                                 .scanner = scanner ? scanner : &scanner_portable,
                                 .threads = (unsigned)settings->threads,
                                 .progress = &job->progress.feed};
  if (!feed_task(job->task, &options, failure))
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
  unsigned threads = (unsigned)settings->threads;
  bool counts = job->task_info.op == ASK_OP_COUNT;
  enum format format = output_format(settings);
  job->style = (struct line_style){
      .format = format,
      .delimiter = settings->delimiter ? (char)settings->delimiter : ',',
      .numbers = {counts ? 0 : (unsigned)settings->decimals, settings->decimal_comma},
      .for_terminal = isatty(job->outputs.result.fd),
      .escape_formulas =
          settings->escape_formulas || (format == FORMAT_CSV && !settings->no_escape_formulas),
  };
  struct totals *totals = &job->totals;
  *totals = (struct totals){.task = job->task,
                            .count = job->stats.keys,
                            .memory_limit = job->task_info.memory_limit,
                            .memory = job->stats.memory};
  if (settings->top != NOT_GIVEN && !totals_keep_top(totals, settings->top, failure))
    return false;
  if (keys_need_checking(settings, job->style.format) &&
      !check_keys(totals, &job->style, threads, failure))
    return false;
  if (settings->sort && !totals->entries && !totals_copy(totals, threads, failure))
    return false;
  if (settings->sort)
    sort_entries(totals->entries, totals->count, threads);
  job->stats.memory = totals->memory;
  return true;
}

/* The task can still fail meanwhile, as when a sender too many comes. */
static bool write_result(struct job *job, struct failure *failure) {
  struct destination *result = &job->outputs.result;
  bool printed = print_totals(result, &job->totals, &job->style, (unsigned)job->settings->threads,
                              &job->formulas, failure);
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

  totals_free(&job.totals);
  ask_task_close(job.task);
  ask_context_close(job.context);
  return done;
}
