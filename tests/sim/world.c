#include "sim/world.h"

#include "core/net/aead.h"
#include "core/wire/key.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void world_say(const struct host *host, const char *format, ...) {
  if (!host->world->verbose)
    return;
  printf("%11.6f %-16s", seconds_of(host->world->now), address_show(&host->address).text);
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
}

static size_t frame_limit(void *user, const ask_address *to) {
  (void)to;
  return ((struct host *)user)->link_limit;
}

static const void *own_listener(void *user, const ask_address *address) {
  return address_equal(&((struct host *)user)->address, address) ? user : NULL;
}

static uint16_t own_port(void *user, void *connection, struct failure *failure) {
  (void)connection, (void)failure;
  return ((struct host *)user)->address.port;
}

static uint64_t draw_word(void *user) {
  return random_word(&((struct host *)user)->world->random);
}

static void log_line(void *user, ask_log_level level, const char *message) {
  (void)level;
  world_say(user, "%s", message);
}

static const struct node_host simulated = {.frame_room = datagram_room,
                                           .frame_limit = frame_limit,
                                           .connect = connection_connect,
                                           .send_message = connection_send,
                                           .hold = connection_hold,
                                           .disconnect = connection_disconnect,
                                           .own_listener = own_listener,
                                           .listen = own_port,
                                           .random = draw_word,
                                           .log = log_line};

void world_init(struct world *world, uint64_t seed, size_t host_count, bool verbose) {
  *world = (struct world){.random = {seed},
                          .verbose = verbose,
                          .host_count = host_count,
                          .hosts = must_allocate(host_count * sizeof(struct host))};
  for (size_t i = 0; i < host_count; i++) {
    struct host *host = &world->hosts[i];
    host->world = world;
    host->address = (ask_address){ADDRESS_IPV4, .port = 7000, .ip = {198, 18, i >> 8, i & 0xFF}};
    host->link_limit = host->path_limit = MAX_FRAME_SIZE;
  }
}

void world_use_key(struct world *world) {
  if (sodium_init() < 0)
    abort();
  world->eavesdropper = eavesdropper_new();
}

struct host *host_at(struct world *world, const ask_address *address) {
  return &world->hosts[address->ip[2] << 8 | address->ip[3]];
}

struct endpoint host_endpoint(const struct host *host) {
  return endpoint_at(&host->address);
}

/* Each step of work is an event, so the shards' steps interleave with all else. */
static void plan_step(struct host *host) {
  struct world *world = host->world;
  event_plan(&world->events, world->now + random_below(&world->random, host->longest_step + 1),
             EVENT_WORK, host, 0);
}

static void offer_work(struct workers *workers, struct work *work) {
  struct host *host = CONTAINER_OF(workers, struct host, workers);
  DL_APPEND(host->work, work);
  plan_step(host);
}

static void notify_of_work(struct workers *workers) {
  struct host *host = CONTAINER_OF(workers, struct host, workers);
  event_plan(&host->world->events, host->world->now, EVENT_WORK_NEWS, host, 0);
}

static void step_work(struct host *host) {
  struct work *work = host->work;
  if (!work)
    return;
  DL_DELETE(host->work, work);
  if (work->step(work))
    offer_work(&host->workers, work);
}

void host_boot(struct host *host) {
  node_init(&host->node, &simulated, host, host->world->verbose ? ASK_LOG_DEBUG : ASK_LOG_ERROR);
  static const uint8_t secret[AEAD_SECRET_SIZE] = "the simulator's secret";
  bool has_aes = !host->lacks_aes && crypto_aead_aes256gcm_is_available();
  if (host->world->eavesdropper && !node_use_key(&host->node, secret, has_aes))
    abort();
  host->workers.offer = offer_work;
  host->workers.notify = notify_of_work;
  host->node.workers = &host->workers;
  host->booted_at = host->node.now = host->world->now;
  host->device = device_new(host->device_config);
  links_init(&host->links, &host->node);
  roles_init(&host->roles, &host->node, &device_backend, host->device_config.kernels);
  if (controller_start(&host->roles.controller, host->device, &(struct failure){0}))
    abort();
  controller_serve(&host->roles.controller, host, 0);
  if (host->merging_memory)
    mergers_start(&host->mergers, &host->roles.controller, &host->parent, host->merging_memory);
  if (host->parent.count)
    leaf_start(&host->leaf, &host->roles.controller, host->device_config.kernels, &host->parent);
  host->running = host->answers = true;
  host->timer_at = NEVER;
}

void host_crash(struct host *host, bool answers) {
  if (!host->running)
    return;
  host->running = false; /* From here on, nothing that it says leaves it. */
  host->answers = answers;
  while (host->programs)
    host->programs->kill(host->programs);
  controller_stop(&host->roles.controller);
  links_hang_up(&host->node);
  while (host->work)
    step_work(host);
  node_free(&host->node);
  device_free(host->device);
}

void world_free(struct world *world) {
  for (size_t i = 0; i < world->host_count; i++)
    host_crash(&world->hosts[i], false);
  for (size_t i = 0; i < world->host_count; i++)
    connections_free(&world->hosts[i]);
  event_queue_free(&world->events);
  eavesdropper_free(world->eavesdropper);
  free(world->hosts);
}

void world_at(struct world *world, uint64_t time, void (*happen)(void *subject), void *subject) {
  struct event *event = event_plan(&world->events, time, EVENT_CALL, NULL, 0);
  event->happen = happen;
  event->subject = subject;
}

void host_wake_at(struct host *host, uint64_t time) {
  event_plan(&host->world->events, MAX(time, host->world->now), EVENT_WAKE, host, 0);
}

static void settle(struct host *host) {
  uint64_t now = host->world->now;
  schedule_fire_timers(&host->node.schedule, now);
  node_run(&host->node);
  struct program *program, *following;
  DL_FOREACH_SAFE (host->programs, program, following) {
    program->step(program);
  }
  uint64_t next = node_run(&host->node);
  if (next < host->timer_at || (host->timer_at <= now && next != NEVER))
    host_wake_at(host, host->timer_at = next);
  else if (host->timer_at <= now)
    host->timer_at = NEVER;
}

/* TCP keeps what a partition holds up, and a stopped process finds it all when it goes on. */
static uint64_t held_until(const struct event *event) {
  uint64_t until = event->host->frozen_until;
  if (event->kind >= EVENT_CONNECT)
    until = MAX(until, MAX(event->host->cut_off_until, event->from->cut_off_until));
  return until;
}

static void deliver(struct world *world, struct event *event) {
  struct host *host = event->host;
  uint64_t facts[] = {world->history, event->time, event->kind, (uint64_t)(host - world->hosts),
                      key_fingerprint(event->bytes, event->size)};
  world->history = key_fingerprint((const uint8_t *)facts, sizeof facts);
  host->node.now = world->now;
  if (event->kind >= EVENT_CONNECT)
    connection_arrive(event);
  else if (event->kind == EVENT_WORK)
    step_work(host);
  else if (event->kind == EVENT_WORK_NEWS && host->running)
    schedule_wake_watchers(&host->node.schedule);
  else if (event->kind == EVENT_ROOM)
    connection_on_room(event);
  else if (event->kind == EVENT_RESET)
    connection_reset(event);
  else if (event->kind == EVENT_FRAME && host->running)
    datagram_arrive(event);
  if (host->running)
    settle(host);
}

bool world_run(struct world *world, uint64_t until) {
  while (world->events.count && world->events.heap[0]->time <= until) {
    struct event *event = event_take(&world->events);
    world->now = event->time;
    if (event->kind == EVENT_CALL) {
      event->happen(event->subject);
    } else if (event->kind == EVENT_FRAME_LEAVES) {
      datagram_depart(event);
    } else if (held_until(event) > world->now) {
      event_postpone(&world->events, event, held_until(event));
      continue;
    } else {
      deliver(world, event);
    }
    free(event);
  }
  return !world->events.count;
}
