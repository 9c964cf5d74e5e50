/* One allreduce with no switch: no rank may send much more than in a ring. */
#include "sim/team.h"

#include <stdio.h>

static bool report(uint32_t ranks, size_t array_size, ask_type type, double most_arrays) {
  struct world world;
  world_init(&world, 1, 1 + ranks, false);
  world.latency = 10 * MICROSECOND;
  world.queue_bytes = 2 * MIB;
  struct team team = {"hosts", ranks, .players = must_allocate(ranks * sizeof(struct player)),
                      .exercise_count = 1};
  exercise_sum(team.exercises, &world.random, ranks, type, array_size / ask_type_size(type));
  for (size_t i = 0; i <= ranks; i++) {
    world.hosts[i].bits_per_second = 1000000000;
    host_boot(&world.hosts[i]);

    if (i)
      team.players[i - 1] = (struct player){&world.hosts[i], .meets_at = world.hosts};
  }
  bool is_exact = team_succeeds(&team, &world);
  double arrays = 0;
  size_t connections = 0;
  for (const struct host *host = world.hosts + 1; host <= world.hosts + ranks; host++) {
    arrays = MAX(arrays, (double)MAX(host->in.bytes, host->out.bytes) / (double)array_size);
    connections = MAX(connections, connections_count(host));
  }
  printf("%u ranks of %s: the busiest has %.2f arrays one way, and %zu connections\n", ranks,
         ask_type_name(type), arrays, connections);
  world_free(&world);
  team_free(&team);
  return is_exact && arrays <= most_arrays;
}

/* A ring sends nearly 2 arrays, and 6% more in headers. Between levels, bf16 travels as f32. */
bool hosts_report(uint32_t ranks, size_t array_size) {
  return report(ranks, array_size, ASK_TYPE_F32, 2.2) &&
         report(ranks, array_size, ASK_TYPE_BF16, 2.4);
}
