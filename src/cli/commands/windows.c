#include "cli/commands/windows.h"

#include "cli/commands/library.h"
#include "cli/output/order.h"
#include "cli/output/print.h"
#include "cli/output/window_log.h"
#include "cli/system.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

static bool describe(struct windows *self, const struct headings *headings,
                     struct failure *failure) {
  struct line_style *line = &self->style.line;
  result_style_free(&self->style);
  if (!describe_output(&self->style, self->settings, self->task, self->dialect, headings,
                       isatty(self->destination->fd), failure))
    return false;
  line->window = "window";
  line->complete = "complete";
  line->has_escaped = &self->has_escaped;
  for (size_t i = 0; i < line->column_count; i++) {
    const char *name = (const char *)line->names[i].bytes;
    if (strcmp(name, line->window) == 0 || strcmp(name, line->complete) == 0) {
      failure_set(failure,
                  "with --window, each row gains a column \"%s\", so no key or aggregate can have "
                  "that name",
                  name);
      failure->is_usage = true;
      return false;
    }
  }
  return true;
}

/* A log has one header in each file. */
static bool make_ready(struct windows *self, struct failure *failure) {
  struct destination *destination = self->destination;
  bool is_first = !self->has_begun;
  self->has_begun = true;
  if ((is_first && !describe(self, self->headings, failure)) ||
      (destination->is_log && !destination_follow_rotation(destination, failure)) ||
      (destination->is_log && is_first &&
       !window_log_resume(destination, &self->style.line, failure)))
    return false;
  bool has_header = destination->is_log ? destination->status.st_size > 0 : !is_first;
  return has_header || print_header(destination, &self->style.line, &self->formulas, failure);
}

static bool keep(struct windows *self, bool syncs, struct failure *failure) {
  return !self->is_live || !destination_is_stream(self->destination) ||
         destination_keep(self->destination, syncs, failure);
}

bool windows_open(struct windows *self, struct failure *failure) {
  /* Log rotators send it. The file is opened again when a window finds that it has moved. */
  if (self->destination->is_log)
    signal(SIGHUP, SIG_IGN);
  return self->settings->listen ? make_ready(self, failure) && keep(self, false, failure)
                                : describe(self, &(struct headings){0}, failure);
}

struct stamp {
  char text[80];
};

static struct stamp stamp_of(const ask_window *window) {
  int milliseconds = (int)((window->start_ms % 1000 + 1000) % 1000);
  struct tm utc = {0};
  gmtime_r(&(time_t){(window->start_ms - milliseconds) / 1000}, &utc);
  char fraction[16] = "";
  if ((window->end_ms - window->start_ms) % 1000)
    snprintf(fraction, sizeof fraction, ".%03d", milliseconds);
  struct stamp stamp;
  snprintf(stamp.text, sizeof stamp.text, "%04d-%02d-%02dT%02d:%02d:%02d%sZ", utc.tm_year + 1900,
           utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, fraction);
  return stamp;
}

static bool print_rows(struct windows *self, const struct result *result,
                       const struct line_style *style, struct failure *failure) {
  const struct settings *settings = self->settings;
  if (!settings->sort && settings->top == NOT_GIVEN)
    return print_result(self->destination, result, style, &self->formulas, failure);
  ask_task_info info = {.size = sizeof info};
  ask_stats stats = {.size = sizeof stats};
  if (!task_succeeded(self->task, ask_task_describe(self->task, &info), failure) ||
      !task_succeeded(self->task, ask_task_stats(self->task, &stats), failure))
    return false;
  /* The task's figure is its peak, which may lie months back. */
  uint64_t used = MIN(stats.memory, info.memory_limit / 2);
  struct sort_room room = {info.memory_limit, used, used, settings->spill_dir, result->threads};
  struct sorter *sorted = order_result(result, style, (struct order){settings->sort, settings->top},
                                       &room, &self->formulas, failure);
  bool printed = sorted && print_sorted(self->destination, sorted, failure);
  sorter_free(sorted);
  return printed;
}

static void warn_once(struct windows *self, bool had_formulas) {
  if (self->has_escaped && !self->has_warned)
    say_without_waiting(
        "ask: warning: ",
        self->style.line.format == FORMAT_TSV
            ? "TSV cannot hold a tab or a line end, so they are written as \\x09 and \\x0a, and "
              "the backslash of text that looks like that as \\x5c; CSV keeps any text"
            : "JSON cannot hold bytes that are not UTF-8, so they are written as \\xNN, and the "
              "backslash of text that looks like that as \\x5c; CSV keeps any text");
  self->has_warned = self->has_escaped;
  if (!had_formulas)
    note_formulas(self->settings, self->formulas);
}

static bool print_window(struct windows *self, const ask_window *window, struct failure *failure) {
  bool had_formulas = self->formulas;
  if (!make_ready(self, failure))
    return false;
  struct stamp stamp = stamp_of(window);
  struct line_style style = self->style.line;
  style.window = stamp.text;
  style.complete = window->is_complete ? "true" : "false";
  struct result result = {self->task, window->rows, (unsigned)self->settings->threads};
  if (!print_rows(self, &result, &style, failure) || !keep(self, !window->waiting, failure))
    return false;
  warn_once(self, had_formulas);
  return task_metrics_offer(self->metrics, window, &result, &self->style.line, failure);
}

bool windows_print(struct windows *self, struct failure *failure) {
  ask_window window = {.size = sizeof window};
  int status;
  while ((status = ask_next_window(self->task, &window)) > 0)
    if (!print_window(self, &window, failure))
      return false;
  return task_succeeded(self->task, status, failure) &&
         (self->has_begun || make_ready(self, failure));
}

void windows_close(struct windows *self) {
  result_style_free(&self->style);
}
