#include "cli/commands/task_metrics.h"

#include "cli/commands/counters.h"

static void write_counters(const struct settings *settings, ask_task *task, FILE *out) {
  ask_task_info info = {.size = sizeof info};
  ask_stats stats = {.size = sizeof stats};
  if (ask_task_describe(task, &info) != ASK_OK || ask_task_stats(task, &stats) != ASK_OK)
    return;
  for (const struct counter *each = NULL; (each = counter_next(each, settings, info.window_ms));) {
    if (!each->help)
      continue;
    bool is_time = each->kind == COUNTER_OF_MILLISECONDS, counts = each->kind == COUNTER_OF_EVENTS;
    char name[64];
    snprintf(name, sizeof name, "ask_%s_%s%s", settings->command->name, each->name,
             is_time  ? "_seconds"
             : counts ? "_total"
                      : "");
    metrics_describe(out, name, each->help, counts);
    fprintf(out, "%s %.15g\n", name, (double)counter_value(each, &stats) / (is_time ? 1000 : 1));
  }
}

static bool write_page(void *user, FILE *out) {
  struct task_metrics *self = user;
  if (self->task)
    write_counters(self->server.settings, self->task, out);
  pthread_mutex_lock(&self->lock);
  if (self->gauges)
    gauges_write(self->gauges, out);
  pthread_mutex_unlock(&self->lock);
  return true;
}

static const char *ailment(void *user) {
  struct task_metrics *self = user;
  return !self->task                   ? "the task has not begun"
         : *ask_task_error(self->task) ? "the task has failed"
                                       : NULL;
}

bool task_metrics_start(struct task_metrics *self, const struct settings *settings, bool has_secret,
                        struct failure *failure) {
  *self = (struct task_metrics){{settings, has_secret, settings->listen && settings->window_ms,
                                 write_page, ailment, .user = self},
                                .lock = PTHREAD_MUTEX_INITIALIZER};
  return metrics_start(&self->server, failure);
}

void task_metrics_stop(struct task_metrics *self) {
  metrics_stop(&self->server);
  gauges_free(self->gauges);
}

/* A late row cannot be added to the window's: means and percentiles do not add up. */
bool task_metrics_offer(struct task_metrics *self, const ask_window *window,
                        const struct result *result, const struct line_style *style,
                        struct failure *failure) {
  if (!self->server.daemon || window->is_late || window->is_early)
    return true;
  struct gauges *gauges =
      gauges_new(window, result, style, self->server.settings->metrics_series, failure);
  if (!gauges)
    return false;
  pthread_mutex_lock(&self->lock);
  struct gauges *old = self->gauges;
  self->gauges = gauges;
  pthread_mutex_unlock(&self->lock);
  gauges_free(old);
  return true;
}
