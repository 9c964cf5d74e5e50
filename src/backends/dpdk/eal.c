#include "backends/dpdk/eal.h"

#include <pthread.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>
#include <stdio.h>
#include <wordexp.h>

enum { MOST_LINES = 32, MOST_WORDS = 256 };

struct lines {
  size_t count;
  struct line {
    uint32_t level;
    char text[160];
  } at[MOST_LINES];
};

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static struct lines waiting;

/* DPDK flushes its stream after each message. */
static ssize_t keep_line(void *cookie, const char *text, size_t size) {
  (void)cookie;
  size_t length = size;
  while (length && text[length - 1] == '\n')
    length--;
  pthread_mutex_lock(&log_lock);
  if (waiting.count == MOST_LINES)
    memmove(waiting.at, waiting.at + 1, --waiting.count * sizeof *waiting.at);
  struct line *line = &waiting.at[waiting.count++];
  line->level = (uint32_t)rte_log_cur_msg_loglevel();
  snprintf(line->text, sizeof line->text, "%.*s", (int)length, text);
  pthread_mutex_unlock(&log_lock);
  return (ssize_t)size;
}

static void take_lines(struct lines *lines) {
  pthread_mutex_lock(&log_lock);
  lines->count = waiting.count;
  memcpy(lines->at, waiting.at, waiting.count * sizeof *waiting.at);
  waiting.count = 0;
  pthread_mutex_unlock(&log_lock);
}

void eal_pass_on_log(ask_log_fn *log, void *user) {
  struct lines lines;
  take_lines(&lines);
  for (const struct line *line = lines.at; log && line < lines.at + lines.count; line++)
    log(user, line->level <= RTE_LOG_WARNING ? ASK_LOG_WARN : ASK_LOG_DEBUG, line->text);
}

int eal_fail(struct failure *failure, int error, const char *what, const char *name) {
  struct lines lines;
  take_lines(&lines);
  char causes[FAILURE_MESSAGE_SIZE] = "";
  size_t used = 0;
  for (const struct line *line = lines.at; line < lines.at + lines.count; line++)
    if (line->level <= RTE_LOG_ERR && used < sizeof causes)
      used +=
          (size_t)snprintf(causes + used, sizeof causes - used, used ? "; %s" : "%s", line->text);
  return fail(failure, ASK_ERROR_BACKEND, "%s %s: %s", what, name,
              used ? causes : rte_strerror(error));
}

static bool names_cores(const char *word) {
  return !strncmp(word, "-l", 2) || !strncmp(word, "-c", 2) || !strncmp(word, "--lcores", 8) ||
         !strncmp(word, "--main-lcore", 12);
}

static int start_with(char **words, size_t count, struct failure *failure) {
  char *vector[MOST_WORDS + 3] = {"ask"}, own_core[32];
  int size = 1;
  bool is_pinned = false;
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(words[i], "-h") || !strcmp(words[i], "--help"))
      return fail(failure, ASK_ERROR_BACKEND, "EAL's %s would end the process", words[i]);
    is_pinned |= names_cores(vector[size++] = words[i]);
  }
  /* EAL would start a thread on every core, and pin this one to the first. */
  snprintf(own_core, sizeof own_core, "--lcores=0@%d", sched_getcpu());
  if (!is_pinned)
    vector[size++] = own_core;
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_line}));
  if (rte_eal_init(size, vector) < 0)
    return eal_fail(failure, rte_errno, "cannot start", "DPDK");
  if (!is_pinned)
    sched_setaffinity(0, sizeof allowed, &allowed);
  return ASK_OK;
}

int eal_start(const char *arguments, struct failure *failure) {
  /* With --no-huge, EAL refuses --in-memory. --no-shconf is the part of it that applies. */
  const char *text = arguments ? arguments : "--no-huge --no-pci --no-shconf --no-telemetry";
  static wordexp_t words; /* EAL keeps pointers into them. */
  if (wordexp(text, &words, WRDE_NOCMD) != 0 || !words.we_wordc || words.we_wordc > MOST_WORDS ||
      words.we_wordv[0][0] != '-')
    return fail(failure, ASK_ERROR_BACKEND,
                "the device must be EAL's arguments, quoted as for a shell, not \"%s\"", text);
  return start_with(words.we_wordv, words.we_wordc, failure);
}
