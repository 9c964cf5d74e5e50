#include "cli/commands/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define LITTLE_KEPT 0.5
enum { TICK_NS = 250000000, LINE_SIZE = 192 };

struct amount {
  char text[32];
};

static struct amount amount(uint64_t count) {
  struct amount shown;
  if (count < 1000000)
    snprintf(shown.text, sizeof shown.text, "%llu", (unsigned long long)count);
  else
    snprintf(shown.text, sizeof shown.text, "%.1f million", (double)count / 1e6);
  return shown;
}

static void describe(const struct progress *progress, char *line) {
  const struct settings *settings = progress->settings;
  ask_task *task = progress->task;
  ask_stats stats = {.size = sizeof stats};
  double megabytes = (double)progress->feed.bytes_read / 1e6;
  double megabytes_in_all = (double)progress->feed.bytes_in_all / 1e6;
  if (!task || ask_task_stats(task, &stats) != ASK_OK)
    snprintf(line, LINE_SIZE, "waiting for the %s", settings->to.count ? "receiver" : "switch");
  else if (settings->listen)
    snprintf(line, LINE_SIZE, "%s of %s senders joined, %s finished, %s keys",
             amount(stats.senders_joined).text,
             amount(settings->senders ? settings->senders : 1).text,
             amount(stats.senders_finished).text, amount(stats.keys).text);
  else if (progress->input_ended)
    snprintf(line, LINE_SIZE, "read %.1f MB, waiting for the result", megabytes);
  else if (megabytes_in_all > 0)
    snprintf(line, LINE_SIZE, "read %.1f of %.1f MB (%.0f%%)", megabytes, megabytes_in_all,
             100 * megabytes / megabytes_in_all);
  else
    snprintf(line, LINE_SIZE, "read %.1f MB", megabytes);
}

static void draw(const struct progress *progress) {
  char line[LINE_SIZE];
  describe(progress, line);
  /* A line that wraps cannot be erased. */
  struct winsize window = {0};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  /* The cursor goes back, so that a warning from the library starts at the margin. */
  fprintf(stderr, "%.*s\033[K\r", window.ws_col ? window.ws_col - 1 : LINE_SIZE, line);
}

static void *keep_drawing(void *shared) {
  struct progress *progress = shared;
  bool has_drawn = false;
  pthread_mutex_lock(&progress->lock);
  while (!progress->must_stop) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + TICK_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + TICK_NS) % 1000000000;
    if (pthread_cond_timedwait(&progress->stop_asked, &progress->lock, &until) != 0) {
      draw(progress);
      has_drawn = true;
    }
  }
  pthread_mutex_unlock(&progress->lock);
  if (has_drawn)
    fputs("\033[K", stderr);
  return NULL;
}

static bool reads_the_keyboard(const struct settings *settings) {
  for (size_t i = 0; i < settings->files.count; i++)
    if (strcmp(settings->files.items[i], "-") == 0)
      return isatty(STDIN_FILENO);
  return false;
}

void progress_start(struct progress *progress, const struct settings *settings) {
  *progress = (struct progress){.settings = settings,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .stop_asked = PTHREAD_COND_INITIALIZER};
  /* A stream has no end to progress to, and its rows and warnings would run into the line. */
  if (isatty(STDERR_FILENO) && !settings->window_ms && !settings->follow &&
      !reads_the_keyboard(settings))
    progress->is_running = pthread_create(&progress->thread, NULL, keep_drawing, progress) == 0;
}

void progress_stop(struct progress *progress) {
  if (!progress->is_running)
    return;
  pthread_mutex_lock(&progress->lock);
  progress->must_stop = true;
  pthread_cond_signal(&progress->stop_asked);
  pthread_mutex_unlock(&progress->lock);
  pthread_join(progress->thread, NULL);
  progress->is_running = false;
}

static const char *why_little_is_kept(const ask_stats *stats) {
  static const char *const reasons[] = {
      [ASK_MISS_NONE] = "",
      [ASK_MISS_NO_LEASE] = ": it gave no lease, or was lost",
      [ASK_MISS_NO_CHANNEL] = ": senders went round it",
      [ASK_MISS_TOO_LARGE] = ": keys too long for its cells, or values too large",
      [ASK_MISS_NEW_KEYS] = ": few keys were sent more than once after combining",
      [ASK_MISS_FEW_CELLS] = ": too few cells for the keys"};
  bool is_known = stats->miss_cause < sizeof reasons / sizeof *reasons;
  return stats->kept <= LITTLE_KEPT && is_known ? reasons[stats->miss_cause] : "";
}

void print_closing_line(const ask_stats *stats, const char *backend_asked, bool received,
                        double seconds) {
  if (!isatty(STDERR_FILENO))
    return;
  char keys[64] = "", kept[128] = "with no switch";
  if (received)
    snprintf(keys, sizeof keys, ", %s keys", amount(stats->keys).text);
  if (strcmp(stats->backend, "none") != 0)
    snprintf(kept, sizeof kept, "and the switch (%s) kept %.1f%% from the receiver", stats->backend,
             100 * stats->kept);
  else if (strcmp(backend_asked, "auto") != 0 && strcmp(backend_asked, "none") != 0)
    snprintf(kept, sizeof kept, "and %s left the work to the hosts", backend_asked);
  const char *why = why_little_is_kept(stats);
  char cells[48] = "";
  if (*why && stats->miss_cause == ASK_MISS_FEW_CELLS && stats->cells)
    snprintf(cells, sizeof cells, " (%ju were granted)", (uintmax_t)stats->cells);
  fprintf(stderr, "%s tuples%s, %.2f s; %s sent, %s%s%s\n", amount(stats->tuples_in).text, keys,
          seconds, amount(stats->tuples_sent).text, kept, why, cells);
}
