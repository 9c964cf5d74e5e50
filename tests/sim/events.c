#include "sim/events.h"

#include <stdlib.h>

void *must_allocate(size_t size) {
  void *memory = calloc(1, size);
  if (!memory)
    abort();
  return memory;
}

static bool precedes(const struct event *a, const struct event *b) {
  return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void event_postpone(struct event_queue *queue, struct event *event, uint64_t time) {
  if (queue->count == queue->capacity) {
    queue->capacity = 2 * queue->capacity + 64;
    struct event **heap = realloc(queue->heap, queue->capacity * sizeof(struct event *));
    if (!heap)
      abort();
    queue->heap = heap;
  }
  event->time = time;
  size_t at = queue->count++;
  for (; at && precedes(event, queue->heap[(at - 1) / 2]); at = (at - 1) / 2)
    queue->heap[at] = queue->heap[(at - 1) / 2];
  queue->heap[at] = event;
}

struct event *event_plan(struct event_queue *queue, uint64_t time, enum event_kind kind,
                         struct host *host, size_t size) {
  struct event *event = must_allocate(sizeof *event + size);
  *event = (struct event){.order = queue->planned++, .kind = kind, .host = host, .size = size};
  event_postpone(queue, event, time);
  return event;
}

struct event *event_take(struct event_queue *queue) {
  struct event *first = queue->heap[0], *last = queue->heap[--queue->count];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
    child += child + 1 < queue->count && precedes(queue->heap[child + 1], queue->heap[child]);
    if (!precedes(queue->heap[child], last))
      break;
    queue->heap[at] = queue->heap[child];
  }
  queue->heap[at] = last;
  return first;
}

void event_queue_free(struct event_queue *queue) {
  for (size_t i = 0; i < queue->count; i++)
    free(queue->heap[i]);
  free(queue->heap);
}
