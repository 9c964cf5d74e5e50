#include "sim/outages.h"

static void start_again(void *subject) {
  struct host *host = subject;
  world_say(host, "starts again");
  if (!host->running)
    host_boot(host);
}

static void strike(void *subject) {
  static const char *const names[OUTAGE_KINDS] = {"has UDP blocked",
                                                  "is upgraded",
                                                  "garbles frames",
                                                  "has a bit flip in a block",
                                                  "has its connections reset",
                                                  "has its connections forgotten"};
  const struct outage *outage = subject;
  struct host *host = outage->host;
  if (!host->running)
    return;
  world_say(host, "%s (%g s)", names[outage->kind], seconds_of(outage->lasts));
  if (outage->kind == OUTAGE_UDP_BLOCKED) {
    host->udp_blocked_until = MAX(host->udp_blocked_until, outage->at + outage->lasts);
  } else if (outage->kind == OUTAGE_SWITCH_RESTARTS) {
    host_crash(host, true);
    world_at(host->world, outage->at + outage->lasts, start_again, host);
  } else if (outage->kind == OUTAGE_SWITCH_GARBLES) {
    host->device->garbles = (struct garbling){1 + (unsigned)random_skewed(&host->world->random, 50),
                                              outage->spares_keys,
                                              {random_word(&host->world->random)}};
  } else if (outage->kind == OUTAGE_BLOCK_CHANGES) {
    host->changes_block = true;
  } else {
    connections_break(host, host->world->hosts, outage->kind == OUTAGE_CONNECTIONS_RESET);
  }
}

void outage_plan(struct outage *outage, uint64_t delay) {
  struct world *world = outage->host->world;
  world_at(world, outage->at = world->now + delay, strike, outage);
}

uint64_t draw_outage(struct world *world, struct outage *outage, bool sums_may_cancel) {
  struct random *random = &world->random;
  do
    outage->kind = random_below(random, OUTAGE_KINDS);
  while (outage->kind == OUTAGE_BLOCK_CHANGES && random_percent(random, 80));
  bool hits_switch = outage->kind == OUTAGE_SWITCH_RESTARTS ||
                     random_percent(random, outage->kind == OUTAGE_SWITCH_GARBLES ? 70 : 30);
  outage->host = hits_switch ? world->hosts : any_worker(world);
  outage->at = draw_time(random, world->weather.until / 2);
  outage->lasts = draw_time(random, outage->kind == OUTAGE_UDP_BLOCKED ? 2 * SIM_TIMEOUT
                                                                       : world->weather.until / 4);
  /* Too long for a task to sit it out. */
  if (outage->lasts > SIM_TIMEOUT)
    outage->lasts *= 10;
  outage->spares_keys = sums_may_cancel;
  world_at(world, outage->at, strike, outage);
  return outage->at + (outage->kind == OUTAGE_CONNECTIONS_VANISH ? SIM_TIMEOUT / 2 : 0);
}
