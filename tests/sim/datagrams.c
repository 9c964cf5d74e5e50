/* UDP, with all that can go wrong with it. */
#include "sim/world.h"

enum { WIRE_OVERHEAD = 66 }; /* Of UDP, IPv4 and Ethernet, with the gap between frames. */

/* The node fills the frame after this returns, so its fate is drawn in an event of its own. */
uint8_t *datagram_room(void *user, const ask_address *to, size_t size, bool alone) {
  (void)alone;
  struct host *from = user;
  if (!from->running)
    return NULL;
  struct world *world = from->world;
  eavesdropper_see_address(world, to);
  struct event *event =
      event_plan(&world->events, world->now, EVENT_FRAME_LEAVES, host_at(world, to), size);
  event->from = from;
  return event->bytes;
}

/* Returns when the frame has crossed, or NEVER if the queue is full. One past a quarter marks it.
 */
static uint64_t cross(const struct host *host, struct cable *cable, uint64_t time,
                      struct event *frame) {
  if (!host->bits_per_second)
    return time;
  const struct world *world = host->world;
  uint64_t start = MAX(time, cable->busy_until), size = frame->size + WIRE_OVERHEAD;
  uint64_t queued = (start - time) * (host->bits_per_second / 8000) / MILLISECOND;
  if (queued > world->queue_bytes) {
    cable->drops++;
    return NEVER;
  }
  frame->congested |= queued > world->queue_bytes / 4;
  cable->bytes += size;
  return cable->busy_until = start + size * 8 * SECOND / host->bits_per_second;
}

enum { CABLES_ON_THE_WAY = 4 };

/* Whose cables lead from one host to another: two out, and two in. Those not crossed are NULL. */
static void find_owners(struct host *owners[CABLES_ON_THE_WAY], struct host *from,
                        struct host *to) {
  bool stays_below = from->behind == to->behind || from->behind == to || to->behind == from;
  owners[0] = to->behind == from ? NULL : from;
  owners[1] = stays_below ? NULL : from->behind;
  owners[2] = stays_below ? NULL : to->behind;
  owners[3] = from->behind == to ? NULL : to;
}

/* Every queue on the way fills in the order of departure, which is close enough. */
static uint64_t cross_cables(struct event *frame) {
  struct host *owners[CABLES_ON_THE_WAY];
  find_owners(owners, frame->from, frame->host);
  uint64_t now = frame->from->world->now, time = now;
  for (size_t i = 0; i < COUNT_OF(owners) && time != NEVER; i++) {
    struct host *owner = owners[i];
    uint64_t crossed = owner ? cross(owner, i < 2 ? &owner->out : &owner->in, now, frame) : now;
    time = MAX(time, crossed);
  }
  return time;
}

uint64_t cables_carry(struct host *from, struct host *to, size_t size) {
  struct host *owners[CABLES_ON_THE_WAY];
  find_owners(owners, from, to);
  uint64_t now = from->world->now, time = now;
  size += size / 1448 * (WIRE_OVERHEAD + 24);
  for (size_t i = 0; i < COUNT_OF(owners); i++) {
    struct host *host = owners[i];
    if (!host || !host->bits_per_second)
      continue;
    struct cable *cable = i < 2 ? &host->out : &host->in;
    cable->bytes += size;
    cable->busy_until = MAX(now, cable->busy_until) + size * 8 * SECOND / host->bits_per_second;
    time = MAX(time, cable->busy_until);
  }
  return time;
}

static void corrupt(struct random *random, struct event *frame) {
  size_t at = random_percent(random, 50) ? random_below(random, HEADER_SIZE)
                                         : random_below(random, frame->size);
  switch (random_below(random, 3)) {
  case 0:
    frame->bytes[at] ^= 1U << random_below(random, 8);
    break;
  case 1:
    for (size_t end = MIN(at + 16, frame->size); at < end; at++)
      frame->bytes[at] = (uint8_t)random_word(random);
    break;
  default:
    frame->size = at;
  }
}

static void plan_arrival(const struct event *frame, struct host *host, uint64_t time) {
  struct world *world = host->world;
  struct event *arrival = event_plan(&world->events, time, EVENT_FRAME, host, frame->size);
  arrival->from = frame->from;
  arrival->congested = frame->congested;
  memcpy(arrival->bytes, frame->bytes, frame->size);
  if (world->now < world->weather.until &&
      random_percent(&world->random, world->weather.corruption))
    corrupt(&world->random, arrival);
}

static void take_detour(const struct event *frame, uint64_t time) {
  struct world *world = frame->host->world;
  for (struct host *other = world->hosts; other < world->hosts + world->host_count; other++)
    if (other != frame->host && frame->size <= other->path_limit)
      plan_arrival(frame, other, time);
}

static bool is_off_path(const struct event *event) {
  struct frame frame;
  return event->from->goes_round && event->host == event->host->world->hosts &&
         frame_parse(&frame, event->bytes, event->size) && frame.header.type <= FRAME_PROBE;
}

static void weather_frame(const struct event *frame, uint64_t time) {
  struct world *world = frame->host->world;
  struct random *random = &world->random;
  const struct weather *weather = &world->weather;
  if (random_percent(random, weather->stragglers))
    plan_arrival(frame, frame->host,
                 time + random_skewed(random, weather->longest_delay / MILLISECOND) * MILLISECOND);
  if (random_percent(random, weather->detours)) {
    take_detour(frame, time);
    return;
  }
  for (int copies = 1 + random_percent(random, weather->duplication); copies; copies--) {
    uint64_t jitter = random_percent(random, weather->reordering)
                          ? random_skewed(random, 1000) * world->latency / 16
                          : 0;
    if (!random_percent(random, weather->loss))
      plan_arrival(frame, frame->host, time + jitter);
  }
}

void datagram_depart(struct event *frame) {
  struct host *from = frame->from, *to = frame->host;
  struct world *world = from->world;
  eavesdropper_see_departure(frame);
  if (frame->size > MIN(from->path_limit, to->path_limit) ||
      MAX(from->cut_off_until, to->cut_off_until) > world->now ||
      MAX(from->udp_blocked_until, to->udp_blocked_until) > world->now)
    return;
  uint64_t time = cross_cables(frame);
  if (time == NEVER)
    return;
  time += world->latency;
  if (is_off_path(frame))
    take_detour(frame, time);
  else if (world->now < world->weather.until)
    weather_frame(frame, time);
  else
    plan_arrival(frame, to, time);
}

void datagram_arrive(struct event *event) {
  if (event->host->world->eavesdropper) {
    eavesdropper_deliver(event);
    return;
  }

  ask_frame frame = {event->bytes, (uint32_t)event->size, event->congested,
                     .peer = event->from->address};
  node_on_frames(&event->host->node, &frame, 1);
}
