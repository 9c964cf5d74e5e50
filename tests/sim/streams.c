/* TCP: late at times, and cut by crashes, but never out of order. */
#include "sim/world.h"

#include <stdlib.h>

struct stream_end {
  struct host *host;
  struct link *link; /* NULL before it is accepted, and once it is closed. */
  struct stream_end *peer;
  uint64_t last_arrival;
  struct stream_end *next;
};

static struct stream_end *new_end(struct host *host) {
  struct stream_end *end = must_allocate(sizeof *end);
  end->host = host;
  LL_PREPEND(host->ends, end);
  return end;
}

static struct event *send_event(struct stream_end *from, enum event_kind kind, size_t size) {
  struct world *world = from->host->world;
  struct stream_end *to = from->peer;
  bool is_resent =
      world->now < world->weather.until && random_percent(&world->random, world->weather.loss);
  uint64_t delay =
      world->latency + (is_resent ? random_skewed(&world->random, 400) * MILLISECOND : 0);
  to->last_arrival = MAX(to->last_arrival, world->now + delay);
  struct event *event = event_plan(&world->events, to->last_arrival, kind, to->host, size);
  event->from = from->host;
  event->subject = to;
  return event;
}

void *stream_connect(void *user, struct link *link, const ask_address *to) {
  struct host *host = user;
  struct stream_end *near = new_end(host), *far = new_end(host_at(host->world, to));
  near->link = link;
  near->peer = far;
  far->peer = near;
  send_event(near, EVENT_CONNECT, 0);
  return near;
}

void stream_send(void *user, void *connection, const uint8_t *data, size_t size) {
  if (((struct host *)user)->running)
    memcpy(send_event(connection, EVENT_MESSAGE, size)->bytes, data, size);
}

void stream_disconnect(void *user, void *connection) {
  ((struct stream_end *)connection)->link = NULL;
  if (((struct host *)user)->answers)
    send_event(connection, EVENT_CLOSE, 0);
}

void stream_arrive(struct event *event) {
  struct stream_end *end = event->subject;
  struct host *host = end->host;
  if (event->kind == EVENT_CONNECT && host->running) {
    end->link = link_accept(&host->node, end, &end->peer->host->address, host);
  } else if (!end->link) {
    if (event->kind != EVENT_CLOSE && host->answers)
      send_event(end, EVENT_CLOSE, 0);
  } else if (event->kind == EVENT_CLOSE) {
    struct link *link = end->link;
    end->link = NULL;
    link_on_closed(link, ASK_ERROR_PEER, "the connection closed");
  } else if (!link_on_message(end->link, event->bytes, event->size)) {
    abort();
  }
}

void streams_free(struct host *host) {
  while (host->ends) {
    struct stream_end *end = host->ends;
    host->ends = end->next;
    free(end);
  }
}
