/* Streams: tasks that give a result for each window of time, and senders that survive a restart.
 *
 * A receiver with `window_ms` sorts tuples into windows by their `times`, or else by the clock of
 * their sender. Its senders need no option for that. Times count milliseconds since 1970. */
#ifndef ASK_WINDOW_H
#define ASK_WINDOW_H

#include <ask/table.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Windows ------------------------------------------------------------------------------ */

/* The years 1 to 9999. */
#define ASK_MIN_TIME_MS INT64_C(-62135596800000)
#define ASK_MAX_TIME_MS INT64_C(253402300799999)
/* What a window takes of ASK_MAX_KEY_SIZE. */
#define ASK_WINDOW_KEY_SIZE 8

/* A window may come more than once, and its totals then add up. It is complete at most once. */
typedef struct ask_window {
  size_t size;
  int64_t start_ms, end_ms;
  uint64_t rows;
  uint64_t waiting; /* Windows that are ready behind it. Make your output durable when it is 0. */
  bool is_complete; /* Every sender had passed it, and none of them lacked any of its input. */
  bool is_late;     /* It has come before, and these are the tuples that missed that. */
  bool is_early;    /* It lies far ahead of the other senders' time, so some clock is wrong. */
  uint8_t reserved[5];
} ask_window;

/* Receiver: says that the last window is dealt with, and waits for the next. Returns 1, or 0 after
 * the last. Until the next call, ask_pull(), ask_pull_rows(), cursors and streams read this window.
 * Close those cursors and streams first. One thread at a time. */
ASK_API int ask_next_window(ask_task *task, ask_window *window);

/* Receiver: takes no more tuples, so that ask_next_window() gives what it holds and then ends. Its
 * senders wait for the next receiver. It never waits. Not for signal handlers. */
ASK_API int ask_close_windows(ask_task *task);

/* As ask_push_arrow(), with a time for each row. */
ASK_API int64_t ask_push_timed_arrow(ask_task *task, const struct ArrowSchema *schema,
                                     const struct ArrowArray *batch, const int64_t *times);

/* ---- Checkpoints -------------------------------------------------------------------------- */

#define ASK_MAX_POSITION_SIZE 4096

typedef enum ask_pace {
  ASK_PACE_CAUGHT_UP = 0, /* It has pushed all the input that there is so far. */
  ASK_PACE_BEHIND = 1,    /* More is waiting, roughly in the order of its times. */
  ASK_PACE_UNORDERED = 2  /* More is waiting, of any time, so it has passed no window. */
} ask_pace;

typedef struct ask_progress {
  size_t size;
  const void *position; /* Any bytes that say where in its input all pushes so far end. */
  size_t position_size;
  uint64_t bad_records; /* That it has passed over since it opened, for the receiver's counters. */
  uint64_t gaps;        /* Times since it opened that it has lost input, as to a truncated file. */
  ask_pace pace;
  bool is_stopping; /* It will finish before its input ends, and may go on in a later run. */
  uint8_t reserved[3];
} ask_progress;

/* Sender: says how far it has come. No push may be under way. Mostly this only takes a note, so
 * call it often. When a checkpoint is due, it empties the combiner, and the receiver then counts
 * the tuples and the position together or not at all. From the first call on, tuples move only up
 * to the latest call, and one must follow the last push. Returns the milliseconds after which it is
 * best called again, or an error. Without windows or an id, it does nothing. A sender with windows
 * need never call it, unless it is idle in a context with no_thread. */
ASK_API int64_t ask_checkpoint(ask_task *task, const ask_progress *progress);

/* Sender with an id: sets *position to that of the last checkpoint which its receiver has counted,
 * and returns its size, or 0 if there is none. Push only what follows it. It lives with the task.
 */
ASK_API int64_t ask_resume(ask_task *task, const void **position);

#ifdef __cplusplus
}
#endif

#endif
