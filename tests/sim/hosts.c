/* One allreduce with no switch: no rank may send much more than in a ring. */
#include "sim/team.h"

#include <stdio.h>

#define MOST_ARRAYS 2.2 /* A ring sends nearly 2, and 6% more in headers. */

bool hosts_report(uint32_t ranks, size_t array_size) {
  struct world world;
  world_init(&world, 1, 1 + ranks, false);
  world.latency = 10 * MICROSECOND;
  world.queue_bytes = 2 * MIB;
  struct team team = {"hosts", ranks, .players = must_allocate(ranks * sizeof(struct player)),
                      .exercise_count = 1};
  exercise_sum_floats(team.exercises, &world.random, ranks, array_size / sizeof(float));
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
  printf("%u ranks: the busiest has %.2f arrays one way, and %zu connections\n", ranks, arrays,
         connections);
  world_free(&world);
  team_free(&team);
  return is_exact && arrays <= MOST_ARRAYS;
}
