#include "cli/input/feed.h"

#include "cli/system.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define NO_FAILURE UINT64_MAX

struct feed {
  ask_task *task;
  const struct feed_options *options;

  pthread_mutex_t reader_lock; /* Held while waiting for a pipe, so failures have their own. */
  struct reader *reader;
  uint64_t chunks_taken;

  pthread_mutex_t failure_lock;
  _Atomic uint64_t failed_chunk;
  struct failure *failure;
  int failed_fd;
  struct parsed parsed;
};

/* Chunks that are already taken are parsed to their end, so the earliest failure gets here too. */
static void record_failure(struct feed *feed, uint64_t chunk, const struct failure *failure) {
  pthread_mutex_lock(&feed->failure_lock);
  if (chunk < feed->failed_chunk) {
    feed->failed_chunk = chunk;
    *feed->failure = *failure;
  }
  pthread_mutex_unlock(&feed->failure_lock);
  eventfd_write(feed->failed_fd, 1);
}

static bool push_batch(void *user, const ask_batch *tuples, const ask_rows *rows,
                       struct failure *failure) {
  struct feed *feed = user;
  return (rows ? ask_push_rows(feed->task, rows) : ask_push(feed->task, tuples)) >= 0 ||
         FAIL(failure, "%s", ask_task_error(feed->task));
}

/* Runs inside reader_next(). */
static bool may_go_on(void *user) {
  struct feed *feed = user;
  struct failure failure;
  if (!push_batch(feed, &(ask_batch){.size = sizeof(ask_batch)}, NULL, &failure))
    record_failure(feed, feed->chunks_taken, &failure);
  return feed->failed_chunk == NO_FAILURE;
}

static bool take_chunk(struct feed *feed, struct parser *parser, uint8_t *buffer,
                       struct chunk *chunk, uint64_t *number) {
  pthread_mutex_lock(&feed->reader_lock);
  bool taken = false;
  if (feed->failed_chunk == NO_FAILURE) {
    struct failure failure;
    if (reader_next(feed->reader, parser, buffer, chunk, &failure))
      taken = chunk->size > 0;
    else
      record_failure(feed, feed->chunks_taken, &failure);
    *number = feed->chunks_taken++;
    feed->options->progress->bytes_read = reader_bytes_read(feed->reader);
  }
  pthread_mutex_unlock(&feed->reader_lock);
  return taken;
}

enum { PAGE = 4096 };

/* A read lands just after what the last one left over. On AMD's Zen 3, the kernel's copy takes five
 * times as long if that is a few bytes further into a page than its source, which begins at one. */
static uint8_t *middle_of_page(uint8_t *memory) {
  return memory + (PAGE / 2 - (uintptr_t)memory) % PAGE;
}

static void *feed_chunks(void *shared) {
  struct feed *feed = shared;
  struct failure failure;
  struct parser *parser =
      parser_open(feed->options->dialect, feed->options->scanner, push_batch, feed);
  uint8_t *memory = calloc(1, READER_BUFFER_SIZE + PAGE);
  if (parser && memory) {
    uint8_t *buffer = middle_of_page(memory);
    struct chunk chunk;
    uint64_t number;
    while (take_chunk(feed, parser, buffer, &chunk, &number))
      if (!parser_read(parser, &chunk, &failure))
        record_failure(feed, number, &failure);
    pthread_mutex_lock(&feed->failure_lock);
    parser_add_findings(parser, &feed->parsed);
    pthread_mutex_unlock(&feed->failure_lock);
  } else {
    failure_set(&failure, "out of memory for the input's buffers");
    record_failure(feed, 0, &failure);
  }
  free(memory);
  parser_close(parser);
  return NULL;
}

/* So that the files of different senders must agree, as those of one must. */
static void declare_headings(ask_task *task, const struct header *header) {
  char text[ASK_MAX_NAME_SIZE + 1];
  snprintf(text, sizeof text, "the headings \"%.200s\"", header->chosen);
  for (char *at = text; *at; at++)
    *at = (char)tolower((unsigned char)*at);
  ask_declare(task, text);
}

static bool check_findings(struct feed *feed, struct failure *failure) {
  struct parser *parser =
      parser_open(feed->options->dialect, feed->options->scanner, push_batch, feed);
  bool is_clear =
      parser ? parser_check_findings(parser, &feed->parsed, reader_types(feed->reader), failure)
             : FAIL(failure, "out of memory for the input's buffers");
  parser_close(parser);
  return is_clear;
}

bool feed_task(ask_task *task, const struct feed_options *options, struct findings *findings,
               struct failure *failure) {
  /* A mistyped last name should not have to wait for the files before it. */
  int64_t bytes_in_all = 0;
  for (size_t i = 0; i < options->path_count; i++)
    if (!source_check(options->paths[i], &bytes_in_all, failure))
      return false;
  options->progress->bytes_in_all = bytes_in_all;

  struct feed feed = {.task = task,
                      .options = options,
                      .reader_lock = PTHREAD_MUTEX_INITIALIZER,
                      .failure_lock = PTHREAD_MUTEX_INITIALIZER,
                      .failed_chunk = NO_FAILURE,
                      .failure = failure,
                      .failed_fd = eventfd(0, EFD_CLOEXEC)};
  if (feed.failed_fd < 0)
    return FAIL(failure, "cannot create an eventfd: %s", strerror(errno));
  struct watch watch = {{feed.failed_fd, ask_task_fd(task)}, may_go_on, &feed};
  feed.reader = reader_open(options->paths, options->path_count, options->dialect, options->scanner,
                            &watch, findings);
  bool fed = feed.reader || FAIL(failure, "out of memory for the input's buffers");
  if (fed) {
    run_parallel(options->threads, feed_chunks, &feed);
    fed = feed.failed_chunk == NO_FAILURE && check_findings(&feed, failure);
  }
  if (fed && reader_header(feed.reader))
    declare_headings(task, reader_header(feed.reader));
  reader_close(feed.reader);
  close(feed.failed_fd);
  return fed;
}
