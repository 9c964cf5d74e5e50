/* A sender in a level-triggered epoll loop. It counts the lines of its input as they come, never
 * blocks in libask, and sleeps whenever there is nothing to do:
 *
 *   ask recv --listen 127.0.0.1:7000 --task lines &
 *   cut -d' ' -f1 access.log | epoll 127.0.0.1:7000
 */
#include <ask/ask.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Holds the longest key, so a full block with no line end in it is a key that libask refuses. */
enum { BLOCK_SIZE = ASK_MAX_KEY_SIZE + 1 };

static char text[BLOCK_SIZE];
static size_t text_size, split_size; /* Bytes that were read, and those that are in whole lines. */
static uint32_t offsets[BLOCK_SIZE], lengths[BLOCK_SIZE];
static ask_batch lines = {.size = sizeof lines, .keys = text, .keys_size = sizeof text};
static bool input_has_ended;

static void add_line(size_t end) {
  offsets[lines.count] = (uint32_t)split_size;
  lengths[lines.count++] = (uint32_t)(end - split_size);
  split_size = end < text_size ? end + 1 : end;
}

/* Reads once, and makes a batch of the whole lines. The last batch must have been taken. */
static void read_lines(ask_task *task) {
  text_size -= split_size;
  memmove(text, text + split_size, text_size);
  split_size = 0;
  ssize_t size = read(STDIN_FILENO, text + text_size, sizeof text - text_size);
  if (size < 0) {
    ask_cancel(task, "cannot read standard input");
    return;
  }
  text_size += (size_t)size;
  input_has_ended = size == 0;
  lines.offsets = offsets;
  lines.lengths = lengths;
  for (size_t at = 0; at < text_size; at++)
    if (text[at] == '\n')
      add_line(at);
  if (text_size > 0 && split_size == 0 && (input_has_ended || text_size == sizeof text))
    add_line(text_size);
}

/* Does what needs no waiting. Returns the verdict, or ASK_AGAIN. */
static int64_t advance(ask_task *task) {
  if (lines.count > 0) {
    int64_t taken = ask_push(task, &lines);
    if (taken < 0)
      return taken;
    lines.count -= (size_t)taken;
    lines.offsets += taken;
    lines.lengths += taken;
  }
  /* ask_wait() ends the stream, and ask_test() only looks whether the task has failed. */
  return input_has_ended && lines.count == 0 ? ask_wait(task) : ask_test(task);
}

static int watch(int epoll, int operation, int fd) {
  return epoll_ctl(epoll, operation, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd});
}

static int64_t run_loop(ask_task *task) {
  int epoll = epoll_create1(EPOLL_CLOEXEC);
  if (epoll < 0 || watch(epoll, EPOLL_CTL_ADD, ask_task_fd(task)) < 0)
    err(1, "cannot watch the task");

  int64_t status;
  while ((status = advance(task)) == ASK_AGAIN) {
    /* While the task holds lines back, the input is not watched, and so its writer waits too. */
    bool wants_input = lines.count == 0 && !input_has_ended;
    if (wants_input && watch(epoll, EPOLL_CTL_ADD, STDIN_FILENO) < 0) {
      if (errno != EPERM)
        err(1, "cannot watch standard input");
      read_lines(task); /* epoll refuses a regular file, which is always ready. */
      continue;
    }
    struct epoll_event event;
    int ready = epoll_wait(epoll, &event, 1, -1);
    if (ready < 0 && errno != EINTR)
      err(1, "cannot wait");
    if (wants_input)
      watch(epoll, EPOLL_CTL_DEL, STDIN_FILENO);
    if (ready == 1 && event.data.fd == STDIN_FILENO)
      read_lines(task);
  }
  close(epoll);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: epoll HOST:PORT < LINES\n", stderr);
    return 2;
  }
  ask_task_options options = {
      .size = sizeof options, .name = "lines", .to = argv[1], .nonblocking = true};
  ask_task *task;
  int64_t status = ask_task_open(&task, &options);
  if (status == ASK_OK)
    status = run_loop(task);
  if (status < 0)
    fprintf(stderr, "epoll: %s\n", ask_task_error(task));
  ask_task_close(task);
  return status < 0;
}
