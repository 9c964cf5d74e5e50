/* Draws a fleet and what befalls it. Unlike other jobs, it must outlive all of that. */
#include "sim/fleet.h"

#include <inttypes.h>

enum { SWITCH, HUB, FIRST_LEAF, LEAVES = 2, FIRST_SHIPPER = FIRST_LEAF + LEAVES };
enum { MOST_BLOWS = 8 };

enum blow_kind {
  BLOW_KILL,
  BLOW_POWER_CUT,
  BLOW_FREEZE,
  BLOW_PARTITION,
  BLOW_RESET,
  BLOW_VANISH,
  BLOW_KINDS,
  BLOW_CHANGED_BLOCK = BLOW_KINDS,
  BLOW_LOST_STATE
};

struct blow {
  struct fleet *fleet;
  enum blow_kind kind;
  struct host *host;
  uint64_t lasts;
};

static void reboot(void *subject) {
  struct host *host = subject;
  if (!host->running)
    host_boot(host);
}

static void strike(void *subject) {
  static const char *const names[] = {
      "is killed",           "loses power",          "is stopped",      "is cut off",
      "has its links reset", "has its links vanish", "changes a block", "loses its state file"};
  const struct blow *blow = subject;
  struct fleet *fleet = blow->fleet;
  struct host *host = blow->host;
  uint64_t ends_at = fleet->world.now + blow->lasts;
  if (!host->running)
    return;
  world_say(host, "%s (%g s)", names[blow->kind], seconds_of(blow->lasts));
  if (blow->kind == BLOW_FREEZE) {
    host->frozen_until = MAX(host->frozen_until, ends_at);
  } else if (blow->kind == BLOW_PARTITION) {
    host->cut_off_until = MAX(host->cut_off_until, ends_at);
  } else if (blow->kind == BLOW_RESET || blow->kind == BLOW_VANISH) {
    fleet->has_had_reset |= blow->kind == BLOW_RESET;
    connections_break(host, fleet->world.hosts, blow->kind == BLOW_RESET);
  } else if (blow->kind == BLOW_CHANGED_BLOCK) {
    host->changes_block = fleet->may_be_corrupt = true;
  } else {
    host_crash(host, blow->kind != BLOW_POWER_CUT);
    world_at(&fleet->world, ends_at, reboot, host);
  }
  if (blow->kind == BLOW_POWER_CUT && host == fleet->hub)
    collector_lose_power(fleet);
  if (blow->kind == BLOW_LOST_STATE) {
    fleet->has_lost_state = true;
    fleet->vault.size = fleet->vault.durable_size = 0;
  }
}

/* Several often fall together. */
static void draw_blows(struct fleet *self, struct blow *blows, uint64_t span) {
  struct world *world = &self->world;
  struct random *random = &world->random;
  uint64_t at = 0;
  if (!self->senders && random_percent(random, 3)) {
    *blows = (struct blow){self, BLOW_LOST_STATE, self->hub, draw_time(random, 3 * SECOND)};
    world_at(world, random_below(random, span), strike, blows);
    return;
  }
  for (size_t i = 0, count = 1 + random_below(random, MOST_BLOWS); i < count; i++) {
    at = i && random_percent(random, 40) ? at + draw_time(random, SECOND)
                                         : random_below(random, span);
    blows[i] = (struct blow){
        self,
        random_percent(random, 5)    ? BLOW_CHANGED_BLOCK
        : random_percent(random, 30) ? BLOW_KILL
                                     : random_below(random, BLOW_KINDS),
        random_percent(random, 30) ? self->hub
                                   : &world->hosts[random_below(random, world->host_count)],
        draw_time(random, random_percent(random, 85) ? 4 * SECOND : SIM_TIMEOUT * 5 / 4)};
    world_at(world, at, strike, &blows[i]);
  }
  if (self->task.window && random_percent(random, 25))
    host_wake_at(self->hub, self->stops_at = random_below(random, span) + 1);
}

/* A log that is written now, one with a wild clock, or an old one that is there from the start. */
static void draw_log(struct fleet *self, struct shipper *shipper, uint64_t span, bool is_old) {
  static const int64_t wild_skews[] = {-SIM_EPOCH, -7200000, 7200000, SIM_EPOCH};
  struct random *random = &self->world.random;
  struct input_log *log = shipper->log;
  bool is_wild = !is_old && log != self->logs && random_percent(random, 15);
  int64_t offset = is_old ? -86400000 : is_wild ? RANDOM_FROM(random, wild_skews) : 0;
  int64_t lateness = self->task.lateness;
  shipper->skew =
      (is_wild && random_percent(random, 50) ? offset : 0) + (int64_t)random_below(random, 20);
  log->count = random_percent(random, 15) ? 0 : 1 + random_below(random, MOST_RECORDS);
  for (size_t i = 0; i < log->count; i++) {
    uint64_t at = shipper->starts_at + (i * span + random_below(random, span)) / log->count;
    bool is_stray = !self->is_calm && i > 2 && i % 7 == 0 && random_percent(random, 10);
    int64_t delay = is_stray ? (int64_t)random_below(random, 100000) - 10000
                             : (int64_t)random_below(random, (uint64_t)lateness / 2 + 1);
    log->records[i] = (struct log_record){
        is_old ? 0 : at, SIM_EPOCH + offset + (int64_t)(at / MILLISECOND) - delay,
        !is_stray && !is_wild, log->id[0], .expected_since = NEVER};
  }
}

static void draw_shippers(struct fleet *self, uint64_t span) {
  struct world *world = &self->world;
  struct random *random = &world->random;
  bool are_old = !self->is_calm && random_percent(random, 25);
  for (size_t i = 0; i < self->log_count; i++) {
    struct shipper *shipper = &self->shippers[i];
    *shipper = (struct shipper){self, &world->hosts[FIRST_SHIPPER + i], .log = &self->logs[i]};
    if (self->senders || random_percent(random, 75))
      self->logs[i].id[0] = (char)('a' + i);
    if (random_percent(random, 65))
      shipper->via = host_endpoint(&world->hosts[FIRST_LEAF + random_below(random, LEAVES)]);
    shipper->log_limit = self->is_calm || random_percent(random, 70) ? MIB : 2 * KIB;
    shipper->records_a_step = are_old ? 1 + random_below(random, 20) : MOST_RECORDS;
    shipper->starts_at =
        random_percent(random, 70) || self->senders ? 0 : random_below(random, span);
    shipper->ends_at = are_old || random_percent(random, 30)
                           ? 0
                           : shipper->starts_at + span + draw_time(random, 8 * SECOND);
    if (!self->senders && !self->is_calm && random_percent(random, 20))
      shipper->stops_at = 1 + random_below(random, span);
    draw_log(self, shipper, span, are_old);
    world_at(world, shipper->starts_at, shipper_start, shipper);
  }
  self->shipper_count = self->log_count;
  if (self->is_calm || !self->logs->id[0] || !random_percent(random, 15))
    return;
  struct shipper *twin = &self->shippers[self->shipper_count++];
  *twin = self->shippers[0];
  twin->host = &world->hosts[FIRST_SHIPPER + self->log_count];
  twin->is_twin = true;
  twin->stops_at = 0;
  world_at(world, random_below(random, span), shipper_start, twin);
}

static void draw_hosts(struct fleet *self) {
  static const size_t memories[] = {64 * KIB, MIB, 64 * MIB};
  struct world *world = &self->world;
  struct random *random = &world->random;
  draw_network(world);
  if (self->is_calm) {
    world->weather.until = 0;
    world->latency = MIN(world->latency, 20 * MILLISECOND);
  }
  for (size_t i = 0; i < world->host_count; i++) {
    struct host *host = &world->hosts[i];
    host->device_config = (struct device_config){128, .channels = 8};
    host->longest_step = draw_time(random, (self->is_calm ? 1 : 50) * MILLISECOND);
    if (i == SWITCH || (i >= FIRST_LEAF && i < FIRST_SHIPPER))
      host->merging_memory = RANDOM_FROM(random, memories);
    if (i == FIRST_LEAF + 1 && random_percent(random, 30))
      host->parent = host_endpoint(host - 1);
    host_boot(host);
  }
  self->hub = &world->hosts[HUB];
  self->lease = (struct lease_request){.layout = LAYOUT_WIDE, .cells = 64, .takes_records = true};
  if (random_percent(random, 40))
    self->lease.controller = host_endpoint(&world->hosts[SWITCH]);
}

static void judge_records(struct fleet *self) {
  struct failure *broken = &self->broken;
  for (const struct input_log *log = self->logs; log < self->logs + self->log_count; log++)
    for (size_t i = 0; i < log->count && !self->has_lost_state; i++)
      if (!log->records[i].is_written && !log->records[i].may_be_lost)
        BROKEN("record %zu of log %td is lost", i, log - self->logs);
}

struct failure fleets_run_seed(uint64_t seed, bool verbose, struct tally *tally) {
  static const int64_t windows[] = {0, 0, 500, 1000, 1000, 2000, 2000, 10000};
  static const int64_t latenesses[] = {100, 1000, 3000};
  static struct fleet fleet;
  struct fleet *self = memset(&fleet, 0, sizeof fleet);
  struct random first = {seed ^ 0xF1EE7};
  self->log_count = 1 + random_below(&first, MOST_SHIPPERS);
  world_init(&self->world, random_word(&first), FIRST_SHIPPER + self->log_count + 1, verbose);
  self->has_window_file = random_percent(&first, 50);
  struct random *random = &self->world.random;
  self->task = (struct task_identity){"fleet", .partitions = 1,
                                      .schema = {2, .ops = {ASK_OP_SUM, ASK_OP_SUM}},
                                      .window = RANDOM_FROM(random, windows)};
  self->task.lateness = self->task.window ? RANDOM_FROM(random, latenesses) : 0;
  self->senders = !self->task.window || random_percent(random, 15) ? (uint32_t)self->log_count : 0;
  self->shards = 1 + (uint32_t)random_below(random, 3);
  self->is_calm = random_percent(random, 15);
  self->longest_write = self->is_calm ? MILLISECOND : draw_time(random, SECOND);
  world_say(self->world.hosts,
            "a fleet with windows of %" PRId64 " ms, lateness %" PRId64 " and %u senders",
            self->task.window, self->task.lateness, self->senders);
  uint64_t span = 3 * SECOND + random_below(random, 12 * SECOND);
  struct blow blows[MOST_BLOWS];
  draw_hosts(self);
  draw_shippers(self, span);
  if (!self->is_calm)
    draw_blows(self, blows, span);
  collector_start(self);

  struct failure *broken = &self->broken;
  world_run(&self->world, 1200 * SECOND);
  if (!self->is_over)
    BROKEN("the fleet never ends");
  else
    judge_world(&self->world, tally, broken);
  judge_records(self);
  tally->fleet_rows += self->rows;
  self->is_over = true;
  world_free(&self->world);
  free(self->vault.bytes);
  return self->broken;
}
