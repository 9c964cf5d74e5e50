#include "io/system/stderr_log.h"

#include "core/base/base.h"
#include "io/system/thread.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define LONGEST_WAIT_FOR_A_LINE (50 * MILLISECOND)
#define LONGEST_WAIT_AT_EXIT SECOND

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t writer_ended = PTHREAD_COND_INITIALIZER;
static bool has_writer;
static char backlog[64 * KIB];
static size_t backlog_size, dropped;

static bool await_room(int timeout_ms) {
  return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, timeout_ms) > 0;
}

/* SIGPIPE is blocked in this thread, and ends with it. */
static void write_line(const char *line, size_t size) {
  for (size_t at = 0; at < size;) {
    ssize_t written = write(STDERR_FILENO, line + at, size - at);
    if (written > 0)
      at += (size_t)written;
    else if (written == 0 || errno != EAGAIN || !await_room(-1))
      return;
  }
}

/* A line at a time, so that those of processes that share a pipe do not mix. */
static size_t take_line(char line[PIPE_BUF]) {
  if (!backlog_size) {
    int size = snprintf(line, PIPE_BUF,
                        "ask: warning: %zu log lines were dropped while standard error was full\n",
                        dropped);
    dropped = 0;
    return (size_t)size;
  }
  size_t size = MIN((size_t)((char *)rawmemchr(backlog, '\n') - backlog) + 1, PIPE_BUF);
  memcpy(line, backlog, size);
  backlog_size -= size;
  memmove(backlog, backlog + size, backlog_size);
  return size;
}

static void *write_backlog(void *unused) {
  pthread_detach(pthread_self());
  pthread_mutex_lock(&lock);
  while (backlog_size || dropped) {
    char line[PIPE_BUF];
    size_t size = take_line(line);
    pthread_mutex_unlock(&lock);
    write_line(line, size);
    pthread_mutex_lock(&lock);
  }
  has_writer = false;
  pthread_cond_broadcast(&writer_ended);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void await_writer(uint64_t longest) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  uint64_t wait = (uint64_t)time.tv_nsec + longest;
  time = (struct timespec){time.tv_sec + (time_t)(wait / SECOND), (long)(wait % SECOND)};
  while (has_writer && pthread_cond_clockwait(&writer_ended, &lock, CLOCK_MONOTONIC, &time) == 0)
    continue;
}

void log_to_stderr(void *user, ask_log_level level, const char *message) {
  (void)user;
  static const char *const names[] = {"", "error", "warning", "info", "debug"};
  pthread_mutex_lock(&lock);
  size_t room = sizeof backlog - backlog_size;
  size_t size = (size_t)snprintf(backlog + backlog_size, room, "ask: %s: %s\n",
                                 names[MIN((size_t)level, ASK_LOG_DEBUG)], message);
  if (dropped || size >= room)
    dropped++;
  else
    backlog_size += size;
  pthread_t writer;
  if (!has_writer && thread_start(&writer, write_backlog, NULL) == 0) {
    has_writer = true;
    /* While there is room, a line is out before the program's next, and before a crash. */
    if (await_room(0))
      await_writer(LONGEST_WAIT_FOR_A_LINE);
  }
  pthread_mutex_unlock(&lock);
}

__attribute__((destructor)) static void flush_at_exit(void) {
  pthread_mutex_lock(&lock);
  await_writer(LONGEST_WAIT_AT_EXIT);
  pthread_mutex_unlock(&lock);
}

void stderr_log_before_fork(void) {
  pthread_mutex_lock(&lock);
}

void stderr_log_after_fork(bool in_child) {
  if (in_child) {
    has_writer = false;
    backlog_size = dropped = 0;
    pthread_cond_init(&writer_ended, NULL);
  }
  pthread_mutex_unlock(&lock);
}
