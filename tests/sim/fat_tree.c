/* One allreduce on a tree of two levels, summed in both, in the root alone, and on the hosts. */
#include "sim/team.h"

#include <stdio.h>

enum { LEAVES = 8, RANKS_A_LEAF = 8, RANKS = LEAVES * RANKS_A_LEAF };
#define LINK_RATE UINT64_C(1000000000)
#define CALL_AT SECOND /* The group has formed by then. */

struct measure {
  bool exact;
  double milliseconds, on_host_link, on_uplink; /* The busiest of each, in arrays one way. */
};

static void set_up(struct world *world, struct team *team, unsigned levels, uint64_t uplink_rate) {
  world->latency = 10 * MICROSECOND;
  world->queue_bytes = 2 * MIB;
  for (size_t i = 0; i < world->host_count; i++) {
    struct host *host = &world->hosts[i];
    host->link_limit = host->path_limit = 1472;
    host->device_config.cells = levels && i <= LEAVES ? 2 : 0;
    if (i > LEAVES) {
      size_t rank = i - LEAVES - 1;
      host->bits_per_second = LINK_RATE;
      host->behind = &world->hosts[1 + rank / RANKS_A_LEAF];
      team->players[rank] = (struct player){host, levels == 2 ? host->behind : world->hosts,
                                            .staggers = true, .next_call_at = CALL_AT};
    } else if (i) {
      host->bits_per_second = uplink_rate;
      host->parent = host_endpoint(world->hosts);
    }
    host_boot(host);
  }
}

static struct measure measure(size_t array_size, unsigned levels, uint64_t uplink_rate) {
  struct world world;
  world_init(&world, 1, 1 + LEAVES + RANKS, false);
  struct team team = {"fat tree", RANKS, .players = must_allocate(RANKS * sizeof(struct player)),
                      .exercise_count = 1};
  exercise_sum(team.exercises, &world.random, RANKS, ASK_TYPE_F32, array_size / sizeof(float));
  set_up(&world, &team, levels, uplink_rate);
  struct measure result = {.exact = team_succeeds(&team, &world)};
  result.milliseconds = 1000 * seconds_of(team.progress_at - CALL_AT);
  for (const struct host *host = world.hosts; host < world.hosts + world.host_count; host++) {
    double *busiest = host->behind ? &result.on_host_link : &result.on_uplink;
    *busiest = MAX(*busiest, (double)MAX(host->in.bytes, host->out.bytes) / (double)array_size);
  }
  world_free(&world);
  team_free(&team);
  return result;
}

bool fat_tree_report(size_t array_size) {
  static const char *const names[] = {"the hosts (`none`)", "the root", "leaves and root"};
  puts("| summed by | ms, 8 Gb/s uplinks | ms, 1 Gb/s uplinks | busiest host link | busiest uplink "
       "|\n| --- | --- | --- | --- | --- |");
  bool holds = true;
  for (unsigned levels = COUNT_OF(names); levels--;) {
    struct measure fat = measure(array_size, levels, RANKS_A_LEAF * LINK_RATE);
    struct measure thin = measure(array_size, levels, LINK_RATE);
    printf("| %s | %.1f | %.1f | %.2f | %.2f |\n", names[levels], fat.milliseconds,
           thin.milliseconds, fat.on_host_link, fat.on_uplink);
    bool is_one_stream = MAX(fat.on_host_link, fat.on_uplink) < 1.5;
    holds = holds && fat.exact && thin.exact && is_one_stream == (levels == 2);
  }
  return holds;
}
