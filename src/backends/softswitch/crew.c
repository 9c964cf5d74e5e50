#include "backends/softswitch/crew.h"

#include "io/thread.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

struct batch {
  void (*work)(void *user, size_t index);
  void *user;
  size_t count;
  atomic_size_t next;
};

struct crew {
  pthread_mutex_t lock;
  pthread_cond_t has_work, is_idle;
  struct batch *batch;
  unsigned busy, started;
  bool is_stopping;
  pthread_t threads[];
};

static void share(struct batch *batch) {
  for (size_t index; (index = atomic_fetch_add(&batch->next, 1)) < batch->count;)
    batch->work(batch->user, index);
}

static void *serve(void *argument) {
  struct crew *crew = argument;
  pthread_mutex_lock(&crew->lock);
  while (!crew->is_stopping) {
    struct batch *batch = crew->batch;
    if (!batch || batch->next >= batch->count) {
      pthread_cond_wait(&crew->has_work, &crew->lock);
      continue;
    }
    crew->busy++;
    pthread_mutex_unlock(&crew->lock);
    share(batch);
    pthread_mutex_lock(&crew->lock);
    if (!--crew->busy)
      pthread_cond_signal(&crew->is_idle);
  }
  pthread_mutex_unlock(&crew->lock);
  return NULL;
}

struct crew *crew_start(unsigned threads) {
  struct crew *crew = calloc(1, sizeof *crew + threads * sizeof *crew->threads);
  if (!crew)
    return NULL;
  pthread_mutex_init(&crew->lock, NULL);
  pthread_cond_init(&crew->has_work, NULL);
  pthread_cond_init(&crew->is_idle, NULL);
  for (; crew->started + 1 < threads; crew->started++) {
    if (thread_start(&crew->threads[crew->started], serve, crew)) {
      crew_stop(crew);
      return NULL;
    }
  }
  return crew;
}

void crew_stop(struct crew *crew) {
  if (!crew)
    return;
  pthread_mutex_lock(&crew->lock);
  crew->is_stopping = true;
  pthread_cond_broadcast(&crew->has_work);
  pthread_mutex_unlock(&crew->lock);
  while (crew->started)
    pthread_join(crew->threads[--crew->started], NULL);
  pthread_cond_destroy(&crew->has_work);
  pthread_cond_destroy(&crew->is_idle);
  pthread_mutex_destroy(&crew->lock);
  free(crew);
}

/* The caller never waits for a thread to wake, only for those that have taken work. */
void crew_run(struct crew *crew, size_t count, void (*work)(void *, size_t), void *user) {
  struct batch batch = {work, user, count, 0};
  pthread_mutex_lock(&crew->lock);
  crew->batch = &batch;
  pthread_mutex_unlock(&crew->lock);
  pthread_cond_broadcast(&crew->has_work);
  share(&batch);
  pthread_mutex_lock(&crew->lock);
  crew->batch = NULL;
  while (crew->busy)
    pthread_cond_wait(&crew->is_idle, &crew->lock);
  pthread_mutex_unlock(&crew->lock);
}
