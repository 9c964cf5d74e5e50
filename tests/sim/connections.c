/* TCP: late at times, cut by crashes and by firewalls, but never out of order. */
#include "sim/world.h"

#include <stdlib.h>

struct connection_end {
  struct host *host;
  struct link *link; /* NULL before it is accepted, and once it is closed. */
  struct connection_end *peer;
  uint64_t last_arrival;
  bool is_held, is_severed;
  struct event *held, **last_held;
  struct connection_end *next;
};

static struct connection_end *new_end(struct host *host) {
  struct connection_end *end = must_allocate(sizeof *end);
  end->host = host;
  end->last_held = &end->held;
  LL_PREPEND(host->ends, end);
  return end;
}

static struct event *send_event(struct connection_end *from, enum event_kind kind, size_t size,
                                uint64_t leaves_at) {
  struct world *world = from->host->world;
  struct connection_end *to = from->peer;
  bool is_resent =
      world->now < world->weather.until && random_percent(&world->random, world->weather.loss);
  uint64_t delay =
      world->latency + (is_resent ? random_skewed(&world->random, 400) * MILLISECOND : 0);
  to->last_arrival = MAX(to->last_arrival, leaves_at + delay);
  struct event *event = event_plan(&world->events, to->last_arrival, kind, to->host, size);
  event->from = from->host;
  event->subject = to;
  return event;
}

void *connection_connect(void *user, struct link *link, const ask_address *to) {
  struct host *host = user;
  struct connection_end *near = new_end(host), *far = new_end(host_at(host->world, to));
  near->link = link;
  near->peer = far;
  far->peer = near;
  send_event(near, EVENT_CONNECT, 0, host->world->now);
  return near;
}

/* It takes one block at a time, so that senders share a cable. */
bool connection_send(void *user, void *connection, struct iovec head, struct iovec tail) {
  struct host *host = user;
  struct connection_end *end = connection;
  uint64_t now = host->world->now;
  if (!host->running)
    return true;
  uint64_t leaves_at = tail.iov_len ? cables_carry(host, end->peer->host, tail.iov_len) : now;
  uint8_t *bytes = send_event(end, EVENT_MESSAGE, head.iov_len + tail.iov_len, leaves_at)->bytes;
  memcpy(bytes, head.iov_base, head.iov_len);
  if (!tail.iov_len)
    return !end->link->is_full;
  memcpy(bytes + head.iov_len, tail.iov_base, tail.iov_len);
  bytes[head.iov_len + tail.iov_len - 1] ^= host->changes_block;
  host->changes_block = false;
  event_plan(&host->world->events, leaves_at, EVENT_ROOM, host, 0)->subject = end;
  return false;
}

void connection_disconnect(void *user, void *connection) {
  ((struct connection_end *)connection)->link = NULL;
  if (((struct host *)user)->answers)
    send_event(connection, EVENT_CLOSE, 0, ((struct host *)user)->world->now);
}

void connection_hold(void *user, void *connection, bool is_held) {
  struct connection_end *end = connection;
  struct host *host = user;
  end->is_held = is_held;
  if (!is_held)
    event_plan(&host->world->events, host->world->now, EVENT_ROOM, host, 1)->subject = end;
}

static void take(struct connection_end *end, const struct event *event) {
  struct host *host = end->host;
  if (event->kind == EVENT_CONNECT && host->running) {
    end->link = link_accept(&host->node, end, &end->peer->host->address, host);
  } else if (!end->link) {
    if (event->kind != EVENT_CLOSE && host->answers)
      send_event(end, EVENT_CLOSE, 0, host->world->now);
  } else if (event->kind == EVENT_CLOSE) {
    struct link *link = end->link;
    end->link = NULL;
    link_on_closed(link, ASK_ERROR_PEER, "the connection closed");
  } else if (!link_on_message(end->link, event->bytes, event->size)) {
    abort();
  }
}

static void take_held(struct connection_end *end) {
  while (end->held && (!end->is_held || !end->link)) {
    struct event *event = end->held;
    if (!(end->held = event->subject))
      end->last_held = &end->held;
    take(end, event);
    free(event);
  }
}

void connection_arrive(struct event *event) {
  struct connection_end *end = event->subject;
  if (end->is_severed)
    return;
  if (!end->held && !end->is_held) {
    take(end, event);
    return;
  }
  struct event *copy =
      memcpy(must_allocate(sizeof *event + event->size), event, sizeof *event + event->size);
  copy->subject = NULL;
  *end->last_held = copy;
  end->last_held = (struct event **)&copy->subject;
  take_held(end);
}

/* With a size, it is this end's reading that goes on. */
void connection_on_room(struct event *event) {
  struct connection_end *end = event->subject;
  if (event->size)
    take_held(end);
  else if (end->link && !end->is_severed)
    link_on_room(end->link);
}

static void sever(struct connection_end *end, bool with_reset) {
  struct world *world = end->host->world;
  if (with_reset && !end->is_severed)
    event_plan(&world->events, world->now + random_below(&world->random, 2 * world->latency),
               EVENT_RESET, end->host, 0)
        ->subject = end;
  end->is_severed = true;
}

void connection_reset(struct event *event) {
  struct connection_end *end = event->subject;
  if (end->link)
    take(end, &(struct event){.kind = EVENT_CLOSE});
}

size_t connections_count(const struct host *host) {
  size_t count;
  const struct connection_end *end;
  LL_COUNT(host->ends, end, count);
  return count;
}

void connections_break(struct host *host, const struct host *first, bool with_reset) {
  for (struct connection_end *end = host->ends; end; end = end->next) {
    if (end->peer->host < first)
      continue;
    sever(end, with_reset);
    sever(end->peer, with_reset);
  }
}

void connections_free(struct host *host) {
  while (host->ends) {
    struct connection_end *end = host->ends;
    host->ends = end->next;
    for (struct event *event; (event = end->held); free(event))
      end->held = event->subject;
    free(end);
  }
}
