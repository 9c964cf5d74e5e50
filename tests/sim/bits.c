/* One sum of floats that rounding shows in, again and again in different weather. */
#include "core/wire/key.h"
#include "sim/team.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { RANKS = 8, LEAVES = 2, ELEMENTS = 1000 };

static float input[RANKS][ELEMENTS];

static void draw_input(void) {
  struct random random = {1};
  for (size_t rank = 0; rank < RANKS; rank++) {
    for (size_t i = 0; i < ELEMENTS; i++) {
      float fraction = (float)(int32_t)random_word(&random);
      input[rank][i] = ldexpf(fraction, -(int)random_below(&random, 12) - 24);
    }
  }
}

static uint64_t pattern_of_pairwise_sum(void) {
  float sums[RANKS][ELEMENTS];
  memcpy(sums, input, sizeof sums);
  for (size_t left = RANKS / 2; left; left /= 2)
    for (size_t rank = 0; rank < left; rank++)
      for (size_t i = 0; i < ELEMENTS; i++)
        sums[rank][i] = sums[2 * rank][i] + sums[2 * rank + 1][i];
  return key_fingerprint((const uint8_t *)sums[0], sizeof sums[0]);
}

/* Runs take turns on the hosts, in one switch and in two levels. Returns 0 if it fails. */
static uint64_t pattern_of_run(uint64_t run, ask_algorithm algorithm) {
  struct world world;
  world_init(&world, run, 1 + LEAVES + RANKS, false);
  draw_network(&world);
  world.weather.until = NEVER;
  world.weather.loss = 1 + world.weather.loss / 3;
  world.weather.reordering += 20;
  unsigned levels = run % 3;
  struct team team = {"bits", RANKS, .players = must_allocate(RANKS * sizeof(struct player)),
                      .exercise_count = 1};
  for (size_t i = 0; i < world.host_count; i++) {
    struct host *host = &world.hosts[i];
    host->link_limit = host->path_limit = run % 2 ? 1472 : MIN_PATH_LIMIT;
    host->device_config.cells = levels && i <= LEAVES ? 2 : 0;
    if (i && i <= LEAVES)
      host->parent = host_endpoint(world.hosts);
    host_boot(host);
  }
  for (size_t rank = 0; rank < RANKS; rank++)
    team.players[rank] = (struct player){&world.hosts[1 + LEAVES + rank],
                                         &world.hosts[levels == 2 ? 1 + rank * LEAVES / RANKS : 0],
                                         .staggers = true};
  struct exercise *sum = team.exercises;
  exercise_sum(sum, &world.random, RANKS, ASK_TYPE_F32, ELEMENTS);
  memcpy(sum->values, input, sizeof input);
  sum->options.algorithm = algorithm;
  sum->is_rounded = true;
  uint64_t pattern =
      team_succeeds(&team, &world) ? key_fingerprint(sum->agreed, sizeof input[0]) : 0;
  world_free(&world);
  team_free(&team);
  return pattern;
}

/* Returns 0 if a run fails. */
static size_t count_patterns(uint64_t *patterns, uint64_t runs, ask_algorithm algorithm) {
  size_t count = 0;
  for (uint64_t run = 0; run < runs; run++) {
    if (!(patterns[count] = pattern_of_run(run, algorithm)))
      return 0;
    size_t first = 0;
    while (patterns[first] != patterns[count])
      first++;
    count += first == count;
  }
  return count;
}

bool bits_report(uint64_t runs) {
  draw_input();
  uint64_t *patterns = must_allocate(runs * sizeof *patterns);
  size_t of_buffer = count_patterns(patterns, runs, ASK_ALGORITHM_SHARED_BUFFER);
  size_t of_tree = count_patterns(patterns, runs, ASK_ALGORITHM_TREE);
  bool is_pairwise = patterns[0] == pattern_of_pairwise_sum();
  free(patterns);
  printf("| algorithm | bit patterns in %" PRIu64 " runs |\n| --- | --- |\n"
         "| the tree | %zu, %s the pairwise sum |\n| the shared buffer | %zu |\n",
         runs, of_tree, is_pairwise ? "that of" : "NOT that of", of_buffer);
  return of_tree == 1 && is_pairwise && of_buffer > 1;
}
