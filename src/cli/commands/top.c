#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/watch/screen.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static bool print_view(const struct view *view, bool as_json, struct failure *failure) {
  struct winsize window = {0};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  if (!as_json)
    view_write_table(view, stdout, window.ws_col ? window.ws_col : INT_MAX);
  else if (!view_write_json(view, stdout))
    return FAIL(failure, "out of memory");
  return fflush(stdout) == 0 ||
         FAIL(failure, "cannot write to standard output: %s", strerror(errno));
}

static bool keep_printing(struct view *view, const ask_snapshot_options *options,
                          const struct settings *settings, struct failure *failure) {
  struct timespec interval = {(time_t)(settings->interval_ms / 1000),
                              (long)(settings->interval_ms % 1000) * 1000000};
  while (print_view(view, settings->json, failure)) {
    if (settings->once)
      return true;
    nanosleep(&interval, NULL);
    if (!view_take(view, options, failure))
      break;
    if (!settings->json)
      putchar('\n');
  }
  return false;
}

bool run_top(const struct settings *settings, struct failure *failure) {
  setlocale(LC_CTYPE, "");
  /* Whatever ASK_BACKEND says: looking on must not take a device. */
  ask_context *context = open_context(settings, "none", NULL, failure);
  if (!context)
    return false;
  ask_snapshot_options options = {sizeof options, context, settings->switch_address,
                                  settings->timeout_ms};
  bool is_live =
      !settings->once && !settings->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
  struct view view = {0};
  bool done = view_take(&view, &options, failure) &&
              (is_live ? screen_run(&view, &options, (double)settings->interval_ms / 1000, failure)
                       : keep_printing(&view, &options, settings, failure));
  view_free(&view);
  ask_context_close(context);
  return done;
}
