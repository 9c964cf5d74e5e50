/* All that one seed decides of groups, and the promise as checks on their run. */
#include "core/group/pool_lease.h"
#include "sim/team.h"

#include <stdio.h>

enum { MOST_TEAMS = 2, MOST_RANKS = 9, MOST_LEAVES = 3 };

/* Host 0 coordinates, and the leaves come next. Where it is mixed, ranks meet at either level and
 * run on any host, and any switch may lack pools. */
enum venue { AT_SWITCH, AT_RANK_0, WITHOUT_POOLS, BEHIND_LEAVES, MIXED, VENUES };

struct meeting {
  struct world world;
  enum venue venue;
  size_t leaves, team_count, mishap_count;
  struct team teams[MOST_TEAMS];
  struct mishap mishaps[MOST_MISHAPS];
  uint64_t calm_at;
};

/* Through the linker's --wrap, most seeds get so few slots that small arrays lap them often. */
static uint32_t most_slots = UINT32_MAX;
__typeof__(pool_sizes_for) real_sizes __asm__("__real_pool_sizes_for"), fewer_slots
    __asm__("__wrap_pool_sizes_for");

struct pool_sizes fewer_slots(uint32_t members, size_t frame_limit) {
  struct pool_sizes sizes = real_sizes(members, frame_limit);
  sizes.slots = MIN(sizes.slots, most_slots);
  return sizes;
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
      host->leaf.parent = host_endpoint(world->hosts);
    host_boot(host);
  }
  if (self->venue == AT_RANK_0)
    world->hosts[0].controller.listener = NULL;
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
  if (random_percent(random, 1))
    player->cancels_at = player->starts_at + 1 + draw_time(random, world->weather.until / 2);
}

static void draw_team(struct meeting *self, struct team *team, const char *name) {
  static const enum boundary boundaries[] = {GOES_ON, GOES_ON, GOES_ON, AWAITS_ITS_CALLS,
                                             JOINS_ANEW};
  struct random *random = &self->world.random;
  team->name = name;
  team->is_at_rank_0 = self->venue == AT_RANK_0;
  team->ranks = 1 + (uint32_t)random_below(random, random_percent(random, 70) ? 5 : MOST_RANKS);
  team->players = must_allocate(team->ranks * sizeof *team->players);
  bool is_in_order = random_percent(random, 50);
  for (uint32_t rank = 0; rank < team->ranks; rank++)
    draw_player(self, team, rank, is_in_order);
  size_t largest = most_slots == UINT32_MAX ? 512 * KIB : 24 * KIB;
  team->exercise_count = 1 + random_below(random, most_slots == UINT32_MAX ? 3 : MOST_EXERCISES);
  for (size_t i = 0; i < team->exercise_count; i++) {
    size_t size =
        random_percent(random, 50) ? random_below(random, largest) : random_skewed(random, largest);
    exercise_draw(&team->exercises[i], random, team->ranks, size);
    team->boundaries[i] = RANDOM_FROM(random, boundaries);
  }
  team_start(team);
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
  most_slots = random_percent(random, 2) ? UINT32_MAX : 1U << random_below(random, 5);
  world_say(world->hosts, "groups meet %s, with %zu leaves", venues[self->venue], self->leaves);
  draw_network(world);
  /* Joining alone would outlast a short spell of bad weather. */
  world->weather.until += 200 * MILLISECOND + 100 * world->latency;
  self->calm_at = 3 * world->weather.until;
  draw_hosts(self);
  self->team_count = 1 + random_percent(random, 25);
  for (size_t i = 0; i < self->team_count; i++)
    draw_team(self, &self->teams[i], i ? "blue" : "red");
  bool may_be_fatal = random_percent(random, 40);
  self->mishap_count = random_below(random, MOST_MISHAPS + 1);
  for (size_t i = 0; i < self->mishap_count; i++) {
    uint64_t over_at = draw_mishap(world, &self->mishaps[i], may_be_fatal, false);
    self->calm_at = MAX(self->calm_at, over_at);
  }
}

static bool relies_on(const struct player *player, const struct host *host) {
  return host == player->host || host == player->meets_at || host == host->world->hosts;
}

/* The first "rank N" or "ranks N, M" of a message is whom it blames. */
static bool blames_rank_of(const struct team *team, const char *message, const struct host *host) {
  char *at = strstr(message, "rank");
  if (!at)
    return false;
  for (at += strlen("rank"), at += *at == 's'; *at == ' ' && at[1] >= '0' && at[1] <= '9';
       at += *at == ',') {
    size_t rank = strtoul(at, &at, 10);
    const struct player *blamed = &team->players[MIN(rank, team->ranks - 1)];
    if (host == blamed->host || (host == blamed->meets_at && host != host->world->hosts))
      return true;
  }
  return false;
}

static bool blames(const struct player *player, const struct mishap *mishap) {
  const struct failure *failure = &player->failure;
  const struct host *host = mishap->host;
  if (failure->status == ASK_ERROR_CORRUPT)
    return false;
  if (mishap->kind == MISHAP_LOST_REGISTERS)
    return failure->status == ASK_ERROR_SWITCH;
  /* A host that was away cannot tell that from the others' being away, and a switch passes its
   * view on. But a notice of silence must say who gave it. */
  bool was_away =
      mishap->kind < MISHAP_KILL && (host == player->meets_at || host == host->world->hosts);
  if (was_away && strstr(failure->message, " 30 s") &&
      strncmp(failure->message, "heard", strlen("heard")) != 0)
    return true;
  return player->host == host || strstr(failure->message, address_show(&host->address).text) ||
         blames_rank_of(player->team, failure->message, host);
}

static bool is_right_error(const struct meeting *self, const struct player *player) {
  const struct team *team = player->team;
  const char *message = player->failure.message;
  bool is_hit = false;
  for (const struct player *each = team->players; each < team->players + team->ranks; each++) {
    if (each->cancels_at && strstr(message, CANCEL_REASON))
      return true;
    is_hit |= each->cancels_at != 0;
    for (const struct mishap *mishap = self->mishaps; mishap < self->mishaps + self->mishap_count;
         mishap++) {
      if (!mishap->is_fatal || !relies_on(each, mishap->host))
        continue;
      if (blames(player, mishap))
        return true;
      is_hit = true;
    }
  }
  /* All that anyone can know of a group that failed before they came is that it is not there. */
  return is_hit && player->failure.status == ASK_ERROR_TIMEOUT &&
         (strstr(message, "never joined") || strstr(message, "no group of that name"));
}

/* A switch that starts again while a rank is joining begins the wait anew. */
static uint64_t due_for(const struct meeting *self, const struct player *player) {
  uint64_t since = MAX(self->calm_at, player->team->progress_at);
  uint64_t restart = player->meets_at->booted_at;
  return MAX(since, restart < player->ended_at ? restart : 0) + 2 * SIM_TIMEOUT + SECOND;
}

static void judge_team(const struct meeting *self, const struct team *team, struct tally *tally,
                       struct failure *broken) {
  if (team->wrong.status)
    fail_like(broken, &team->wrong);
  tally->exact_calls += team->exact_calls;
  for (uint32_t rank = 0; rank < team->ranks; rank++) {
    const struct player *player = &team->players[rank];
    tally->ranks_failed_loudly += player->fate == FATE_FAILED;
    if (player->fate == FATE_PENDING || player->ended_at > due_for(self, player))
      BROKEN("rank %u of \"%s\" hangs", rank, team->name);
    else if (player->fate == FATE_FAILED && !is_right_error(self, player))
      BROKEN("rank %u of \"%s\" fails without cause: %s", rank, team->name,
             player->failure.message);
  }
}

struct failure groups_run_seed(uint64_t seed, bool verbose, struct tally *tally) {
  struct meeting meeting = {0};
  struct failure verdict = {0}, of_world = {0};
  draw_meeting(&meeting, seed, verbose);
  judge_world(&meeting.world, tally, &of_world);
  for (size_t i = 0; i < meeting.team_count; i++)
    judge_team(&meeting, &meeting.teams[i], tally, &verdict);
  world_free(&meeting.world);
  for (size_t i = 0; i < meeting.team_count; i++)
    team_free(&meeting.teams[i]);
  return verdict.status ? verdict : of_world;
}
