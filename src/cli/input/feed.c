#include "cli/input/feed.h"

#include "cli/input/input.h"
#include "cli/system.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#define NO_FAILURE UINT64_MAX

/* A turn is a look at the input, the pushing of what that found, and a checkpoint. */
#define TURN_S 0.1
#define LAST_TURN_S 1.0
enum {
  CHUNKS_ALONE = 4,     /* After a pause, more threads start only if there are more than these. */
  PIPE_PATIENCE_MS = 5, /* For which those threads outlast an empty pipe. */
  /* Polling needs none of inotify's few instances, and sees what other hosts write. */
  SHORTEST_PAUSE_MS = 50,
  LONGEST_PAUSE_MS = 500,
  TRICKLE_PAUSE_MS = 250,
  TRICKLE_BYTES = 16384
};

struct worker {
  struct tools tools;
  uint8_t *memory;
};

struct feed {
  ask_task *task;
  const struct feed_options *options;
  bool has_checkpoints, has_declared;
  struct dialect dialect;
  struct bad_records bad_records;
  struct position position;
  struct worker *workers;
  _Atomic unsigned workers_taken;

  pthread_mutex_t input_lock; /* Held while reading, so failures have their own. */
  struct input *input;
  struct reading reading;
  uint64_t chunks_taken;
  enum read_result last_read;
  double turn_ends_at;

  pthread_mutex_t failure_lock;
  _Atomic uint64_t failed_chunk;
  struct failure *failure;
};

/* Chunks that are already taken are parsed to their end, so the earliest failure gets here too. */
static void record_failure(struct feed *feed, uint64_t chunk, const struct failure *failure) {
  pthread_mutex_lock(&feed->failure_lock);
  if (chunk < feed->failed_chunk) {
    feed->failed_chunk = chunk;
    *feed->failure = *failure;
  }
  pthread_mutex_unlock(&feed->failure_lock);
}

static bool succeeded(const struct feed *feed, int64_t status, struct failure *failure) {
  return status >= 0 || FAIL(failure, "%s", ask_task_error(feed->task));
}

static bool push_batch(void *user, const ask_batch *tuples, const ask_rows *rows,
                       struct failure *failure) {
  struct feed *feed = user;
  return succeeded(feed, rows ? ask_push_rows(feed->task, rows) : ask_push(feed->task, tuples),
                   failure);
}

static bool is_readable(int fd, int within_ms) {
  return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, within_ms) > 0;
}

static bool take_chunk(struct feed *feed, const struct tools *tools, int patience_ms,
                       struct chunk *chunk, uint64_t *number) {
  pthread_mutex_lock(&feed->input_lock);
  bool taken = false;
  while (!taken && feed->failed_chunk == NO_FAILURE && feed->last_read == READ_CHUNK &&
         monotonic_seconds() < feed->turn_ends_at) {
    struct failure failure;
    enum read_result result = feed->input->next(feed->input, tools, chunk, &failure);
    *number = feed->chunks_taken++;
    taken = result == READ_CHUNK && chunk->size;
    if (result == READ_FAILED)
      record_failure(feed, *number, &failure);
    if (result != READ_DRY || !is_readable(feed->reading.pipes_fd, patience_ms))
      feed->last_read = result;
  }
  feed->options->progress->bytes_read = feed->reading.bytes_read;
  pthread_mutex_unlock(&feed->input_lock);
  return taken;
}

static void feed_chunks(struct feed *feed, const struct tools *tools, uint64_t most,
                        int patience_ms) {
  struct failure failure;
  struct chunk chunk;
  for (uint64_t number; most && take_chunk(feed, tools, patience_ms, &chunk, &number); most--)
    if (!parser_read(tools->parser, &chunk, &failure))
      record_failure(feed, number, &failure);
}

enum { PAGE = 4096 };

/* A read lands just after what the last one left over. On AMD's Zen 3, the kernel's copy takes five
 * times as long if that is a few bytes further into a page than its source, which begins at one. */
static uint8_t *middle_of_page(uint8_t *memory) {
  return memory + (PAGE / 2 - (uintptr_t)memory) % PAGE;
}

static bool equip(struct feed *feed, struct worker *worker, struct failure *failure) {
  if (!worker->memory && (worker->memory = calloc(1, READER_BUFFER_SIZE + PAGE)))
    worker->tools =
        (struct tools){parser_open(&feed->dialect, feed->options->scanner, push_batch, feed),
                       middle_of_page(worker->memory)};
  return worker->tools.parser || FAIL(failure, "out of memory for the input's buffers");
}

static void *work(void *shared) {
  struct feed *feed = shared;
  struct worker *worker = &feed->workers[feed->workers_taken++];
  struct failure failure;
  if (equip(feed, worker, &failure))
    feed_chunks(feed, &worker->tools, UINT64_MAX, feed->options->follows ? 0 : PIPE_PATIENCE_MS);
  else
    record_failure(feed, 0, &failure);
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

static bool push_what_is_there(struct feed *feed, double seconds) {
  const struct tools *tools = &feed->workers[0].tools;
  bool has_paused = feed->last_read == READ_DRY;
  if (!feed->input->look(feed->input, tools, feed->failure))
    return false;
  feed->last_read = READ_CHUNK;
  feed->turn_ends_at = monotonic_seconds() + seconds;
  if (has_paused)
    feed_chunks(feed, tools, CHUNKS_ALONE, 0);
  feed->workers_taken = 0;
  if (feed->last_read == READ_CHUNK)
    run_parallel(feed->options->threads, work, feed);
  if (feed->failed_chunk != NO_FAILURE)
    return false;
  for (unsigned i = 0; i < MAX(1, feed->workers_taken); i++)
    parser_add_findings(feed->workers[i].tools.parser, &feed->reading.parsed);
  return true;
}

static bool checkpoint(struct feed *feed, ask_pace pace, bool is_stopping, int64_t *delay_ms) {
  *delay_ms = LONGEST_PAUSE_MS;
  if (!feed->has_declared && feed->reading.first_header.count) {
    declare_headings(feed->task, &feed->reading.first_header);
    feed->has_declared = true;
  }
  if (!feed->has_checkpoints)
    return true;
  feed->reading.gaps += feed->bad_records.has_doubted_nulls; /* The counts may be too low. */
  ask_progress progress = {.size = sizeof progress,
                           .position = feed->position.bytes,
                           .bad_records = bad_records_count(&feed->bad_records),
                           .gaps = feed->reading.gaps,
                           .pace = pace,
                           .is_stopping = is_stopping};
  if (!feed->input->report(feed->input, &progress, feed->failure))
    return false;
  progress.position_size = feed->position.size;
  return succeeded(feed, *delay_ms = ask_checkpoint(feed->task, &progress), feed->failure);
}

static bool pause_for(struct feed *feed, int milliseconds) {
  struct pollfd fds[] = {{.fd = ask_task_fd(feed->task), .events = POLLIN},
                         {.fd = feed->reading.pipes_fd, .events = POLLIN},
                         {.fd = feed->options->stop_fd, .events = POLLIN}};
  if (poll(fds, 3, milliseconds) < 0 && errno != EINTR)
    return FAIL(feed->failure, "cannot wait for input: %s", strerror(errno));
  return !fds[0].revents ||
         push_batch(feed, &(ask_batch){.size = sizeof(ask_batch)}, NULL, feed->failure);
}

/* Records that carry their time can wait, since a look comes before each checkpoint anyway. */
static int64_t next_pause(const struct feed *feed, int64_t last_ms, uint64_t bytes_found) {
  if (!bytes_found)
    return MIN(last_ms * 5 / 4, LONGEST_PAUSE_MS);
  return feed->dialect.time && bytes_found < TRICKLE_BYTES ? TRICKLE_PAUSE_MS : SHORTEST_PAUSE_MS;
}

/* Findings are of the whole input, so they cannot be checked where each run reads a part. */
static bool take_turns(struct feed *feed, bool checks_findings) {
  const struct feed_options *options = feed->options;
  struct reading *reading = &feed->reading;
  bool is_stream = feed->dialect.bad_records;
  double turn_s = is_stream || feed->has_checkpoints || options->stop_fd >= 0 ? TURN_S : INFINITY;
  int64_t delay_ms, pause_ms = SHORTEST_PAUSE_MS;
  if (!feed->input->look(feed->input, &feed->workers[0].tools, feed->failure) ||
      !checkpoint(feed, ASK_PACE_BEHIND, false, &delay_ms))
    return false;
  for (;;) {
    /* A stream still takes what was written before the signal, unless that is a backlog. */
    reading->is_stopping |= is_readable(options->stop_fd, 0);
    uint64_t read_before = reading->bytes_read;
    if (!push_what_is_there(feed, !reading->is_stopping ? turn_s : is_stream ? LAST_TURN_S : 0))
      return false;
    if (feed->last_read == READ_END)
      return (!checks_findings ||
              parser_check_findings(feed->workers[0].tools.parser, &reading->parsed, reading->types,
                                    feed->failure)) &&
             checkpoint(feed, ASK_PACE_CAUGHT_UP, false, &delay_ms);

    /* After a push that had to wait, the look is stale. */
    bool is_caught_up = feed->last_read == READ_DRY && monotonic_seconds() < feed->turn_ends_at;
    bool stops = reading->is_stopping && feed->last_read != READ_CUT;
    if (!checkpoint(feed, is_caught_up ? ASK_PACE_CAUGHT_UP : ASK_PACE_BEHIND, stops, &delay_ms))
      return false;
    if (stops)
      return true;
    pause_ms = next_pause(feed, pause_ms, reading->bytes_read - read_before);
    if (is_caught_up && !pause_for(feed, (int)MIN(pause_ms, delay_ms)))
      return false;
  }
}

static bool check_paths(const struct feed_options *options, bool *has_pipe,
                        struct failure *failure) {
  /* A mistyped last name should not have to wait for the files before it. */
  int64_t bytes_in_all = 0;
  for (size_t i = 0; i < options->path_count; i++) {
    const char *path = options->paths[i];
    bool may_come =
        options->follows && !is_standard_input(path) && access(path, F_OK) != 0 && errno == ENOENT;
    if (!may_come && !source_check(path, &bytes_in_all, failure))
      return false;
  }
  *has_pipe = bytes_in_all < 0;
  options->progress->bytes_in_all = options->follows ? 0 : bytes_in_all;
  return true;
}

static bool fetch_position(struct feed *feed) {
  const void *bytes;
  int64_t size = ask_resume(feed->task, &bytes);
  if (size > 0)
    memcpy(feed->position.bytes, bytes, feed->position.size = (size_t)size);
  return succeeded(feed, size, feed->failure);
}

static bool start_reading(struct feed *feed, bool is_stream) {
  struct reading *reading = &feed->reading;
  for (size_t i = 0; i < feed->dialect.value_count; i++)
    reading->types[i] =
        feed->dialect.values[i].is_summed ? CELL_NUMBER : feed->dialect.values[i].given_type;
  feed->dialect.bad_records = is_stream ? &feed->bad_records : NULL;
  if (is_stream && (reading->scratch_row = calloc(1, sizeof *reading->scratch_row)))
    row_init(reading->scratch_row);
  if (!(feed->workers = calloc(feed->options->threads + 1, sizeof *feed->workers)) ||
      (is_stream && !reading->scratch_row))
    return FAIL(feed->failure, "out of memory for the input's buffers");
  if ((reading->pipes_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
    return FAIL(feed->failure, "cannot wait for input: %s", strerror(errno));
  return equip(feed, feed->workers, feed->failure);
}

static void release(struct feed *feed) {
  if (feed->input)
    feed->input->close(feed->input);
  for (unsigned i = 0; feed->workers && i <= feed->options->threads; i++) {
    parser_close(feed->workers[i].tools.parser);
    free(feed->workers[i].memory);
  }
  free(feed->workers);
  if (feed->reading.scratch_row)
    row_free(feed->reading.scratch_row);
  free(feed->reading.scratch_row);
  if (feed->reading.pipes_fd >= 0)
    close(feed->reading.pipes_fd);
}

bool feed_task(ask_task *task, const struct feed_options *options, struct findings *findings,
               struct failure *failure) {
  struct feed feed = {.task = task,
                      .options = options,
                      .dialect = *options->dialect,
                      .input_lock = PTHREAD_MUTEX_INITIALIZER,
                      .reading = {&feed.dialect, options->scanner, findings, .pipes_fd = -1},
                      .last_read = options->follows ? READ_DRY : READ_CHUNK,
                      .failure_lock = PTHREAD_MUTEX_INITIALIZER,
                      .failed_chunk = NO_FAILURE,
                      .failure = failure};
  ask_task_info info = {.size = sizeof info};
  bool has_pipe;
  if (!check_paths(options, &has_pipe, failure) ||
      !succeeded(&feed, ask_task_describe(task, &info), failure) ||
      (options->has_id && !fetch_position(&feed)))
    return false;
  feed.has_checkpoints = info.window_ms || options->has_id;
  bool has_trails = options->follows || (info.window_ms && options->has_id);
  struct input_options input = {options->paths, options->path_count, &feed.reading,
                                options->follows, options->has_id ? &feed.position : NULL};
  bool fed = start_reading(&feed, options->follows || (info.window_ms && has_pipe)) &&
             (feed.input = (has_trails ? trails_open : sequence_open)(&input, failure)) &&
             take_turns(&feed, !has_trails || !feed.position.size);
  bad_records_summarise(&feed.bad_records);
  release(&feed);
  return fed;
}
