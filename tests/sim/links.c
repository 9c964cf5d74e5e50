/* Whether links are used: a job that crosses one bottleneck, with a drawn round trip and queue,
 * must take little longer than its payload needs there. */
#include "sim/scenario.h"
#include "sim/team.h"

#include <stdio.h>

enum { SWITCH, RECEIVER, FIRST_GATEWAY, GATEWAYS = 3, FIRST_SENDER = FIRST_GATEWAY + GATEWAYS };
enum { SENDERS = 6, TUPLE_SIZE = 12, HOT_KEYS = 2000 };
enum work_kind { ROWS, DRAIN, TREE, CHUNKS, UNKEPT, KINDS };

/* The payload fills the link for the first, and the second is for joining and slow start. */
enum { TRIPS_OF_PAYLOAD = 40, TRIPS_TO_SPARE = 25 };
#define TIME_TO_SPARE                                                                              \
  (30 * MILLISECOND) /* For timers, which do not shrink with the round trip.                       \
                      */
#define LEAST_USE 0.65
#define HIGHEST_RATE UINT64_C(1000000000)
#define CALL_AT (10 * SECOND)

struct trial {
  struct world world;
  enum work_kind kind;
  size_t payload; /* Bytes that must cross the bottleneck. */
  uint64_t rate;
  struct failure broken;
};

static void draw_link(struct trial *self) {
  static const uint64_t round_trips_ms[] = {1, 2, 10, 40, 100, 200};
  struct world *world = &self->world;
  uint64_t round_trip = RANDOM_FROM(&world->random, round_trips_ms) * MILLISECOND;
  world->latency = round_trip / 2;
  self->rate = MIN(8 * self->payload * SECOND / (TRIPS_OF_PAYLOAD * round_trip), HIGHEST_RATE);
  /* A queue marks from a quarter on. */
  world->queue_bytes = (self->payload / TRIPS_OF_PAYLOAD) << random_below(&world->random, 3);
  if (random_percent(&world->random, 20))
    world->weather = (struct weather){.until = NEVER, .loss = 1, .reordering = 1};
  world_say(world->hosts, "work of kind %d, at %g Mbit/s and %g s, with a queue of %zu bytes",
            (int)self->kind, (double)self->rate / 1e6, seconds_of(round_trip), world->queue_bytes);
}

static void boot(struct trial *self) {
  struct world *world = &self->world;
  struct host *hosts = world->hosts;
  for (size_t i = 0; i < world->host_count; i++) {
    bool is_gateway = i >= FIRST_GATEWAY && i < FIRST_SENDER;
    hosts[i].link_limit = hosts[i].path_limit = 1472;
    hosts[i].device_config = (struct device_config){i == SWITCH ? 1 << 20 : 0, .channels = 64};
    if (self->kind == ROWS && i >= FIRST_SENDER)
      hosts[i].behind = &hosts[FIRST_GATEWAY];
    if (self->kind == TREE && i >= FIRST_SENDER)
      hosts[i].behind = &hosts[FIRST_GATEWAY + i % GATEWAYS];
    if (self->kind == TREE && is_gateway && i > FIRST_GATEWAY && random_percent(&world->random, 50))
      hosts[i].parent = host_endpoint(&hosts[i - 1]);
    if (self->kind == TREE && (is_gateway || i == SWITCH))
      hosts[i].merging_memory = 256 * MIB;
    if (self->kind == CHUNKS ? i >= FIRST_SENDER : self->kind == ROWS ? is_gateway : i == RECEIVER)
      hosts[i].bits_per_second = self->rate;
    host_boot(&hosts[i]);
  }
}

static void judge_time(struct trial *self, uint64_t took) {
  struct failure *broken = &self->broken;
  double needed = 8.0 * (double)self->payload / (double)self->rate;
  double allowed =
      needed / LEAST_USE + seconds_of(TRIPS_TO_SPARE * 2 * self->world.latency + TIME_TO_SPARE);
  world_say(self->world.hosts, "it took %g s, of %g allowed", seconds_of(took), allowed);
  if (!self->world.weather.loss && seconds_of(took) > allowed)
    BROKEN("work of kind %d leaves its link idle: %g s for a payload of %g s", (int)self->kind,
           seconds_of(took), needed);
}

/* Every sender has all of the keys, so only what is merged on the way fits the time. */
static void draw_data(const struct trial *self, uint32_t senders, struct tuples *data,
                      struct tuples *all) {
  size_t count = self->payload / TUPLE_SIZE / (self->kind == ROWS ? senders : 1);
  for (size_t i = 0; i < count; i++) {
    uint64_t key = (self->kind == ROWS ? i % HOT_KEYS : i) << 32 | 1U << 30;
    int64_t value = (1 << 17) + (int64_t)(i % 1000);
    tuples_add(data, &key, sizeof key, value);
    tuples_add(all, &key, sizeof key, value * senders);
  }
}

static void run_task(struct trial *self) {
  struct world *world = &self->world;
  struct failure *broken = &self->broken;
  uint32_t senders = self->kind == TREE ? SENDERS : 1;
  senders += self->kind == ROWS ? random_below(&world->random, 4) : 0;
  struct tuples data = {0}, all = {0};
  draw_data(self, senders, &data, &all);
  struct job job = {.task = {"links", .partitions = 1, .schema = schema_of(ASK_OP_SUM)},
                    .ranks = senders,
                    .sender_count = senders,
                    .senders = must_allocate(senders * sizeof(struct job_sender))};
  struct job_receiver *receiver = job.receivers;
  *receiver = (struct job_receiver){.as.host = &world->hosts[RECEIVER],
                                    .lease = {host_endpoint(&world->hosts[SWITCH]), LAYOUT_WIDE,
                                              self->kind == UNKEPT ? 16 : DEFAULT_LEASE_CELLS,
                                              .takes_records = self->kind == TREE},
                                    .shards = 1,
                                    .round_limit = 64 * MIB,
                                    .queue_limit = 2 * MIB};
  for (uint32_t i = 0; i < senders; i++) {
    struct host *host = &world->hosts[FIRST_SENDER + i];
    job.senders[i] = (struct job_sender){.as.host = host,
                                         .rank = i,
                                         .data = &data,
                                         .awaits_verdict = true,
                                         .lane_count = 1,
                                         .log_limit = 104 * MIB};
    if (self->kind == TREE)
      job.senders[i].via = host_endpoint(host->behind);
  }
  job_start(&job);
  world_run(world, 3600 * SECOND);
  if (receiver->as.fate != FATE_SUCCEEDED || oracle_check(receiver->results, &all, ASK_OP_SUM))
    BROKEN("work of kind %d is not exact: %s", (int)self->kind, receiver->as.failure.message);
  else if (receiver->stats.switch_losses ||
           receiver->stats.tuples_forwarded >
               (self->kind == TREE || self->kind == UNKEPT ? data.count : data.count / 4))
    BROKEN("work of kind %d goes without its switch", (int)self->kind);
  judge_time(self, receiver->as.ended_at - job.senders[0].first_push_at);
  world_free(world);
  job_free(&job);
  tuples_free(&data);
  tuples_free(&all);
}

static void run_group(struct trial *self) {
  struct world *world = &self->world;
  struct failure *broken = &self->broken;
  struct team team = {"links", 2, .players = must_allocate(2 * sizeof(struct player)),
                      .exercise_count = 1};
  exercise_sum(team.exercises, &world->random, team.ranks, ASK_TYPE_F32,
               self->payload / sizeof(float));
  for (uint32_t i = 0; i < team.ranks; i++)
    team.players[i] = (struct player){&world->hosts[FIRST_SENDER + i], &world->hosts[SWITCH],
                                      .next_call_at = CALL_AT};
  if (!team_succeeds(&team, world))
    BROKEN("a group on a far link is not exact");
  judge_time(self, team.progress_at - CALL_AT);
  world_free(world);
  team_free(&team);
}

struct failure links_run_seed(uint64_t seed, bool verbose) {
  static const size_t payloads[KINDS] = {12000000, 2400000, 1200000, 12000000, 2400000};
  struct random first = {seed};
  struct trial self = {.kind = random_below(&first, KINDS)};
  self.payload = payloads[self.kind];
  world_init(&self.world, random_word(&first), FIRST_SENDER + SENDERS, verbose);
  draw_link(&self);
  boot(&self);
  if (self.kind == CHUNKS)
    run_group(&self);
  else
    run_task(&self);
  return self.broken;
}
