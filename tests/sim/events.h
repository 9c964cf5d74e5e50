/* What is yet to happen, by time and then in the order in which it was planned. */
#ifndef ASK_SIM_EVENTS_H
#define ASK_SIM_EVENTS_H

#include "core/base/base.h"

enum event_kind {
  EVENT_CALL,
  EVENT_WAKE,
  EVENT_WORK,
  EVENT_WORK_NEWS,
  EVENT_ROOM,
  EVENT_RESET,
  EVENT_FRAME_LEAVES,
  EVENT_FRAME,
  EVENT_CONNECT,
  EVENT_MESSAGE,
  EVENT_CLOSE
};

struct event {
  uint64_t time, order;
  enum event_kind kind;
  struct host *host, *from;
  void (*happen)(void *subject);
  void *subject;
  bool congested;
  bool is_replay; /* Of a frame that its host has taken before. */
  size_t size;
  uint8_t bytes[];
};

struct event_queue {
  struct event **heap;
  size_t count, capacity;
  uint64_t planned;
};

/* The simulator has no use for a run without memory. */
void *must_allocate(size_t size);

struct event *event_plan(struct event_queue *queue, uint64_t time, enum event_kind kind,
                         struct host *host, size_t size);
/* Puts back an event that was taken. It keeps its place among those of that time. */
void event_postpone(struct event_queue *queue, struct event *event, uint64_t time);
/* The caller frees it. */
struct event *event_take(struct event_queue *queue);
void event_queue_free(struct event_queue *queue);

#endif
