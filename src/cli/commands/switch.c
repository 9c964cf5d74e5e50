#include "cli/commands/commands.h"
#include "cli/commands/library.h"
#include "cli/system.h"
#include "cli/watch/metrics.h"
#include "cli/watch/view.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static void say_what_is_left(ask_switch *sw, const char *news) {
  ask_switch_info info = {.size = sizeof info};
  ask_switch_describe(sw, &info);
  char left[80];
  snprintf(left, sizeof left, "; leases left: %" PRIu64 ", groups left: %" PRIu64, info.leases,
           info.groups);
  say_without_waiting(news, left);
}

static void retire(ask_switch *sw, const sigset_t *endings, uint64_t grace_ms) {
  static const struct timespec pause = {.tv_nsec = 20000000};
  double start = monotonic_seconds();
  for (bool has_said = false; ask_switch_retire(sw) == ASK_AGAIN;) {
    double waited = monotonic_seconds() - start;
    if (1000 * waited >= (double)grace_ms || sigtimedwait(endings, NULL, &pause) >= 0) {
      say_what_is_left(sw, "ask: stopped waiting");
      return;
    }
    if (waited >= 1 && !has_said)
      say_what_is_left(sw, "ask: shutting down once running work has ended");
    has_said = waited >= 1;
  }
}

static bool look(struct view *view, ask_context *context, struct failure *failure) {
  enum { TIMEOUT_MS = 5000 };
  return view_take(view,
                   &(ask_snapshot_options){sizeof(ask_snapshot_options), context, "", TIMEOUT_MS},
                   failure);
}

static bool write_metrics(void *context, FILE *out) {
  struct view view = {0};
  struct failure failure;
  bool is_taken = look(&view, context, &failure);
  if (is_taken)
    view_write_metrics(&view, out);
  else
    fprintf(out, "%s\n", failure.text);
  view_free(&view);
  return is_taken;
}

static const char *ailment(void *context) {
  struct view view = {0};
  struct failure failure;
  const char *found = !look(&view, context, &failure) ? "the switch does not answer"
                      : view.sw.retiring              ? "shutting down"
                                                      : NULL;
  view_free(&view);
  return found;
}

static bool serve(const struct settings *settings, const sigset_t *endings,
                  struct failure *failure) {
  ask_context_info context_info;
  ask_context *context = open_context(settings, settings->backend, &context_info, failure);
  if (!context)
    return false;
  ask_switch_options options = {.size = sizeof options,
                                .context = context,
                                .listen = settings->listen,
                                .interfaces = settings->interfaces.items,
                                .interface_count = settings->interfaces.count,
                                .cells = (uint32_t)settings->cells,
                                .lease_cells = (uint32_t)settings->lease_cells,
                                .parent = settings->parent,
                                .memory_limit = settings->memory_limit,
                                .threads = (uint32_t)settings->threads};
  ask_switch *sw = NULL;
  ask_switch_info info = {.size = sizeof info};
  struct metrics metrics = {settings, context_info.has_secret, .write = write_metrics,
                            .ailment = ailment, .user = context};
  bool opened =
      (ask_switch_open(&sw, &options) == ASK_OK && ask_switch_describe(sw, &info) == ASK_OK) ||
      FAIL(failure, "%s", ask_switch_error(sw));
  opened = opened && metrics_start(&metrics, failure);
  if (opened) {
    announce_address("listening on ", settings->listen, info.address);
    if (settings->metrics)
      announce_address("metrics on ", settings->metrics, metrics.address);
    int ending;
    sigwait(endings, &ending);
    if (ending == SIGTERM)
      retire(sw, endings, settings->grace_ms);
  }
  metrics_stop(&metrics);
  ask_switch_close(sw);
  ask_context_close(context);
  return opened;
}

bool run_switch(const struct settings *settings, struct failure *failure) {
  /* Its tenants depend on it, whatever becomes of its terminal or the reader of its log. */
  signal(SIGHUP, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);

  /* Blocked before any thread starts, so that only sigwait() gets them. */
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &endings, NULL);
  if (serve(settings, &endings, failure))
    return true;
  /* The message may have to wait for room. */
  pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
  return false;
}
