/* Draws the hosts, ranks and calls of a seed's groups. */
#include "core/group/coordinator/pool_lease.h"
#include "sim/meeting.h"

/* Through the linker's --wrap, most seeds get so few slots that small arrays lap them often. */
static uint32_t most_slots = UINT32_MAX;
__typeof__(pool_sizes_for) real_sizes __asm__("__real_pool_sizes_for"), fewer_slots
    __asm__("__wrap_pool_sizes_for");

struct pool_sizes fewer_slots(uint32_t members, size_t frame_limit, uint64_t round_trip) {
  struct pool_sizes sizes = real_sizes(members, frame_limit, round_trip);
  sizes.slots = MIN(sizes.slots, most_slots);
  return sizes;
}

/* And so small a radix that a few ranks have two levels. */
static uint32_t largest_radix = UINT32_MAX;
__typeof__(butterfly_sizes_for) real_butterfly __asm__("__real_butterfly_sizes_for"),
    smaller_butterfly __asm__("__wrap_butterfly_sizes_for");

struct butterfly_sizes smaller_butterfly(uint32_t ranks) {
  struct butterfly_sizes sizes = real_butterfly(ranks);
  return (struct butterfly_sizes){MIN(sizes.radix, largest_radix), MIN(sizes.slots, most_slots)};
}

/* A leaf's cell is like any other, since all that is wrong in it goes up. */
static void draw_pool_fault(struct meeting *self, struct host *host) {
  static const unsigned percents[] = {1, 10, 100};
  struct random *random = &self->world.random;
  struct device *device = host->device;
  device->pool_fault = 1 + random_below(random, POOL_FAULTS - 1);
  device->pool_fault_percent = RANDOM_FROM(random, percents);
  device->random = (struct random){random_word(random)};
  world_say(host, "has fault %d in its pools", (int)device->pool_fault);
  /* A leaf keeps the copy that it got, and so does a host. */
  self->has_wrong_cells |= device->pool_fault == POOL_FLIPS_IN_CELL;
  self->has_unequal_results |=
      device->pool_fault == POOL_SPOILS_MEMBER ||
      (device->pool_fault == POOL_FLIPS_IN_COPY &&
       (self->shares_memory || (self->leaves && host == self->world.hosts)));
}

static void draw_hosts(struct meeting *self) {
  struct world *world = &self->world;
  struct random *random = &world->random;
  for (size_t i = 0; i < world->host_count; i++) {
    struct host *host = &world->hosts[i];
    draw_host(host, random);
    host->goes_round = false;
    bool may_lack = self->venue == MIXED || self->venue == AT_RANK_0;
    bool lacks_pools = self->venue == WITHOUT_POOLS || (may_lack && random_percent(random, 15));
    host->device_config.cells = lacks_pools ? 0 : 2;
    if (i > self->leaves || may_lack || random_percent(random, 80))
      host->device_config.kernels = exercise_kernels();
    if (i && i <= self->leaves)
      host->parent = host_endpoint(world->hosts);
    host_boot(host);
  }
  if (random_percent(random, 35) && self->launch < SWITCH_LOST)
    draw_pool_fault(self, &world->hosts[random_below(random, 1 + self->leaves)]);
  if (self->venue == AT_RANK_0)
    controller_serve(&world->hosts[0].roles.controller, NULL, 0);
}

static void draw_player(struct meeting *self, struct team *team, uint32_t rank, bool is_in_order) {
  struct world *world = &self->world;
  struct random *random = &world->random;
  struct player *player = &team->players[rank];
  size_t first_host = self->venue == MIXED ? 0 : 1 + self->leaves;
  player->host = &world->hosts[first_host + random_below(random, world->host_count - first_host)];
  if (team->is_at_rank_0 && (!rank || random_percent(random, 10)))
    player->host = world->hosts;
  size_t first_switch = self->venue == BEHIND_LEAVES, switches = 1 + self->leaves - first_switch;
  size_t nth = is_in_order ? rank * switches / team->ranks : random_below(random, switches);
  player->meets_at = &world->hosts[first_switch + nth];
  player->starts_at = draw_time(random, world->weather.until / 16);
  player->longest_pause = random_percent(random, 50) ? world->weather.until / 64 : 0;
  player->staggers = random_percent(random, 70);
  player->shares_memory = self->shares_memory && random_percent(random, 90);
  if (random_percent(random, 1))
    player->cancels_at = player->starts_at + 1 + draw_time(random, world->weather.until / 2);
}

static void draw_players(struct meeting *self, struct team *team) {
  team->players = must_allocate(team->ranks * sizeof *team->players);
  bool is_in_order = random_percent(&self->world.random, 50);
  for (uint32_t rank = 0; rank < team->ranks; rank++)
    draw_player(self, team, rank, is_in_order);
}

static struct team *new_team(struct meeting *self, const char *name) {
  struct team *team = &self->teams[self->team_count];
  *team = (struct team){name, .is_at_rank_0 = self->venue == AT_RANK_0, .number = self->team_count};
  self->team_count++;
  return team;
}

struct team *meeting_draw_team(struct meeting *self, const char *name) {
  static const enum boundary boundaries[] = {GOES_ON, GOES_ON, GOES_ON, AWAITS_ITS_CALLS,
                                             JOINS_ANEW};
  struct random *random = &self->world.random;
  struct team *team = new_team(self, name);
  team->ranks = 1 + (uint32_t)random_below(random, random_percent(random, 70) ? 5 : MOST_RANKS);
  draw_players(self, team);
  size_t largest = most_slots == UINT32_MAX ? 512 * KIB : 24 * KIB;
  team->exercise_count = 1 + random_below(random, most_slots == UINT32_MAX ? 3 : MOST_EXERCISES);
  for (size_t i = 0; i < team->exercise_count; i++) {
    size_t size =
        random_percent(random, 50) ? random_below(random, largest) : random_skewed(random, largest);
    exercise_draw(&team->exercises[i], random, team->ranks, size);
    team->boundaries[i] = RANDOM_FROM(random, boundaries);
    /* Of a sum that may wrap, only one wrong element in a chunk is sure to show. */
    for (size_t nth = 0; team->exercises[i].options.wrap && nth <= self->leaves; nth++)
      if (self->world.hosts[nth].running)
        self->world.hosts[nth].device->flips_once_a_cell = true;
  }
  return team;
}

struct team *meeting_draw_twin(struct meeting *self, const struct team *model, uint32_t ranks) {
  struct team *team = new_team(self, model->name);
  team->run = model->run;
  team->settles = model->settles;
  team->ranks = ranks;
  draw_players(self, team);
  for (uint32_t rank = 0; rank < ranks; rank++)
    team->players[rank].cancels_at = 0;
  team->exercise_count = model->exercise_count;
  memcpy(team->boundaries, model->boundaries, sizeof team->boundaries);
  for (size_t i = 0; i < team->exercise_count; i++)
    exercise_draw_like(&team->exercises[i], &model->exercises[i], &self->world.random, ranks);
  return team;
}

void meeting_draw_mishaps(struct meeting *self, bool may_be_fatal) {
  self->mishap_count = random_below(&self->world.random, MOST_MISHAPS + 1);
  for (size_t i = 0; i < self->mishap_count; i++) {
    uint64_t over_at = draw_mishap(&self->world, &self->mishaps[i], may_be_fatal, false);
    self->calm_at = MAX(self->calm_at, over_at);
  }
}

/* Only those between ranks, since a group does not outlive a connection with its coordinator. */
static void break_connections(void *subject) {
  struct meeting *self = subject;
  struct world *world = &self->world;
  struct host *first = &world->hosts[1 + self->leaves];
  struct host *host = first + random_below(&world->random, world->host_count - 1 - self->leaves);
  bool with_reset = !self->forgets_connections;
  world_say(host, "has its connections with other ranks %s", with_reset ? "reset" : "forgotten");

  connections_break(host, first, with_reset);
}

static void draw_broken_connections(struct meeting *self) {
  struct world *world = &self->world;
  if (self->mishap_count || self->launch != SEPARATE_NAMES)
    return;
  /* A stream gives up if the connection that it makes after a reset is forgotten at once. */
  self->forgets_connections = random_percent(&world->random, 25);
  for (size_t count = self->forgets_connections ? 1 : random_below(&world->random, 6); count;
       count--)
    world_at(world, draw_time(&world->random, world->weather.until / 2), break_connections, self);
}

static void draw_meeting(struct meeting *self, uint64_t seed, bool verbose) {
  static const char *const venues[VENUES] = {"at a switch", "at rank 0", "without pools",
                                             "behind leaves", "at both levels"};
  struct world *world = &self->world;
  struct random first = {~seed}, *random = &world->random;
  self->venue = random_below(&first, VENUES);
  self->leaves = self->venue >= BEHIND_LEAVES ? 1 + random_below(&first, MOST_LEAVES) : 0;
  size_t host_count = 2 + self->leaves + random_below(&first, 6);
  world_init(world, random_word(&first), host_count, verbose);
  self->launch =
      random_percent(&first, 50) ? SEPARATE_NAMES : 1 + random_below(&first, LAUNCHES - 1);
  most_slots = random_percent(random, 2) ? UINT32_MAX : 1U << random_below(random, 5);
  largest_radix = 2U << random_below(&first, 4);
  self->shares_memory = random_percent(&first, 60);
  world_say(world->hosts, "groups meet %s, with %zu leaves, in launch %d", venues[self->venue],
            self->leaves, (int)self->launch);
  draw_network(world);
  /* Joining alone would outlast a short spell of bad weather. */
  world->weather.until += 200 * MILLISECOND + 100 * world->latency;
  world->weather.until += self->launch == SEPARATE_NAMES ? 0 : SECOND; /* So would settling. */
  self->calm_at = 3 * world->weather.until;
  draw_hosts(self);
  meeting_launch(self);
  draw_broken_connections(self);
}

struct failure groups_run_seed(uint64_t seed, bool verbose, struct tally *tally) {
  struct meeting meeting = {0};
  draw_meeting(&meeting, seed, verbose);
  struct failure verdict = meeting_judge(&meeting, tally);
  for (size_t i = 0; i < meeting.team_count; i++)
    meeting.teams[i].on_failure = NULL;
  world_free(&meeting.world);
  for (size_t i = 0; i < meeting.team_count; i++)
    team_free(&meeting.teams[i]);
  most_slots = largest_radix = UINT32_MAX;
  return verdict;
}
