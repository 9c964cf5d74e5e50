/* A sender's checkpoints. They are made in ask_checkpoint(), and with windows also by a thread of
 * their own, for a program that does not call that in time. Locks are taken in this order:
 * `making`, the lanes', the context's, and `lock`. */
#ifndef ASK_API_TASK_CHECKPOINTS_H
#define ASK_API_TASK_CHECKPOINTS_H

#include "core/task/send/stamper.h"
#include "core/task/send/watermark.h"

#include <pthread.h>
#include <stdatomic.h>

struct checkpoints {
  pthread_mutex_t making, lock;
  pthread_cond_t changed;
  pthread_t thread;
  bool has_thread, is_closing;

  struct watermark watermark;
  int64_t wakes_at;
  bool is_led;       /* The program says how far it has come. */
  bool has_unmarked; /* And has pushed since it last did. */
  ask_progress progress;
  uint8_t position[ASK_MAX_POSITION_SIZE];
  atomic_uint_fast64_t late;
};

/* Called locked. It waits for a sender with segments to have joined, and may set the task's
 * failure. */
void checkpoints_start(ask_task *task);
/* Called unlocked, as are those below. Accepts a task that has none. */
void checkpoints_free(ask_task *task);

/* Before and after a lane takes some tuples, with that lane held. */
void checkpoints_prepare(struct checkpoints *self, struct stamper *stamper, const int64_t *times);
void checkpoints_note(struct checkpoints *self, struct stamper *stamper, size_t count);
/* After a push, with no lane held. It stands in for the thread, where the context has none. */
void checkpoints_tick(ask_task *task);
void checkpoints_stats(struct checkpoints *self, ask_stats *stats);
/* Once no push can follow, and the lanes are empty. */
int checkpoints_note_end(ask_task *task);

#endif
