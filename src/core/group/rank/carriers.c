#include "core/group/rank/carriers.h"

/* On one host the chunks under way stay in the cores' caches. */
enum { SLOTS_ON_ONE_HOST = 16, MOST_SHARED_SLOTS = 2048 };

static void on_block(struct peers *peers, uint32_t from, const struct message_block *block) {
  struct carriers *self = CONTAINER_OF(peers, struct carriers, peers);
  struct streamed_chunk given;
  if (streamed_chunk_parse(&given, block->bytes, block->size) && given.tree < LANES * ROUTES)
    butterfly_take(&self->lanes[given.tree / ROUTES].butterflies[given.tree % ROUTES], from,
                   &given);
  else
    fail(peers->failure, ASK_ERROR_CORRUPT, "a chunk from rank %u at %s was changed on its way",
         from, address_show(&peers->places[from].address).text);
  if (peers->failure->status)
    actor_wake(peers->owner);
}

static void find_neighbours(struct carriers *self) {
  const struct routing *routing = self->routing;
  struct neighbours *neighbours = &self->neighbours;
  for (uint32_t rank = 0; rank < routing->ranks; rank++) {
    if (rank == routing->rank)
      neighbours->own = neighbours->count;
    if (routing->places[rank].leader == routing->places[routing->rank].leader)
      neighbours->bells[neighbours->count++] = routing->places[rank].bell;
  }
}

static bool start_shared_pool(struct carriers *self, struct call_lane *lane) {
  const struct message_formed *formed = &self->routing->formed;
  bool has_all_ranks = routing_is_one_host(self->routing);
  uint32_t slots =
      has_all_ranks ? MAX(SLOTS_ON_ONE_HOST, 2 * self->neighbours.count)
                    : MIN(MAX(formed->at_hosts.slots, formed->at_switch.slots), MOST_SHARED_SLOTS);
  lane->shared =
      (struct shared_pool){self->peers.node, self->memory,  &self->neighbours, &self->fold,
                           &lane->line.feed, has_all_ranks, .slots = slots};
  return shared_pool_start(&lane->shared);
}

/* Returns what this rank sends for its host, or NULL. */
static struct feed *start_lane(struct carriers *self, uint32_t number) {
  const struct routing *routing = self->routing;
  struct call_lane *lane = &self->lanes[number];
  struct feed *of_host = &lane->line.feed;
  line_init(&lane->line, self->peers.failure);
  if (self->neighbours.count > 1) {
    if (!start_shared_pool(self, lane))
      fail_no_memory(self->peers.failure);
    of_host = self->neighbours.own || lane->shared.has_all_ranks ? NULL : &lane->shared.sums;
  }
  struct feed *feeds[ROUTES] = {[ROUTE_HOSTS] = of_host, [ROUTE_RANKS] = &lane->line.feed};
  for (enum call_route route = 0; route < ROUTES; route++)
    lane->butterflies[route] = (struct butterfly){
        &self->peers,
        route == ROUTE_RANKS ? &routing->of_ranks : &routing->of_hosts,
        &self->fold,
        (uint8_t)(number * ROUTES + route),
        route,
        route == ROUTE_SWITCH ? routing->formed.at_switch.slots : routing->formed.at_hosts.slots,
        .feed = feeds[route]};
  return of_host;
}

void carriers_start(struct carriers *self) {
  find_neighbours(self);
  if (self->neighbours.count > 1 && !self->memory) {
    fail(self->peers.failure, ASK_ERROR_CORRUPT, "the rank was told to share memory, and cannot");
    return;
  }
  struct feed *feeds[LANES];
  for (uint32_t lane = 0; lane < LANES; lane++)
    feeds[lane] = start_lane(self, lane);
  if (!fold_prepare(&self->fold))
    fail_no_memory(self->peers.failure);
  self->peers.on_block = on_block;
  peers_start(&self->peers);
  if (feeds[0] && routing_has_pool(self->routing))
    switch_path_open(&self->to_switch, &self->routing->formed, self->staggers, feeds);
}

static void map_shared_pools(struct carriers *self) {
  size_t size = shared_pool_size(&self->lanes->shared);
  uint8_t *memory =
      self->memory->map(self->memory, &self->neighbours, LANES * size, self->peers.failure);
  for (size_t lane = 0; memory && lane < LANES; lane++)
    self->lanes[lane].shared.chunks = (struct shared_chunk *)(memory + lane * size);
}

/* It rises with each chunk that moves. */
static uint64_t count_moves(const struct carriers *self) {
  uint64_t moves = 0;
  for (const struct call_lane *lane = self->lanes; lane < self->lanes + LANES; lane++)
    moves += lane->line.taken + lane->line.settled + lane->shared.combined;
  return moves;
}

static void move_chunks(struct carriers *self, struct failure *loss) {
  for (struct call_lane *lane = self->lanes; lane < self->lanes + LANES; lane++) {
    if (lane->shared.chunks)
      shared_pool_step(&lane->shared);
    for (enum call_route route = 0; route < ROUTES; route++)
      butterfly_step(&lane->butterflies[route]);
  }
  switch_path_step(&self->to_switch, loss);
}

static bool is_busy(const struct carriers *self) {
  bool is_busy = false;
  for (const struct call_lane *lane = self->lanes; lane < self->lanes + LANES; lane++)
    is_busy |= lane->line.calls || lane->line.taken != lane->line.settled;
  return is_busy;
}

/* The coordinator can name a rank that has stopped, died or stayed away, in the same words to all.
 * So the rank waits longer than that does. */
static void watch_for_stall(struct carriers *self, struct failure *loss) {
  struct peers *peers = &self->peers;
  uint64_t now = peers->node->now, timeout = peers->timeout;
  if (peers->loss.status && actor_due(peers->owner, peers->lost_at + peers->dial_timeout / 8, now))
    fail_like(peers->failure, &peers->loss);
  else if (switch_path_is_busy(&self->to_switch) &&
           actor_due(peers->owner, self->progress_at + timeout + timeout / 4, now))
    fail(loss, ASK_ERROR_SWITCH,
         "no result came from the switch at %s for %g s, though all ranks answer over TCP",
         self->routing->switch_name, seconds_of(timeout + timeout / 4));
  else if (actor_due(peers->owner, self->progress_at + timeout + timeout / 2, now))
    fail(peers->failure, ASK_ERROR_TIMEOUT, "no result came from the other ranks for %g s",
         seconds_of(timeout + timeout / 2));
}

/* A chunk that one carrier takes may have held up another's. */
void carriers_step(struct carriers *self, struct failure *loss) {
  if (self->neighbours.count > 1 && !self->lanes->shared.chunks)
    map_shared_pools(self);
  uint64_t moves = count_moves(self), before;
  do {
    before = moves;
    move_chunks(self, loss);
  } while ((moves = count_moves(self)) != before);
  if (moves != self->moves || !self->is_busy)
    self->progress_at = self->peers.node->now;
  self->moves = moves;
  if ((self->is_busy = is_busy(self)))
    watch_for_stall(self, loss);
}

uint64_t carriers_oldest_chunk(const struct carriers *self, enum lane_kind lane) {
  const struct chunk_window *window = &self->to_switch.windows[lane];
  return window->flights ? window->oldest : NEVER;
}

bool carriers_stand_in(struct carriers *self, const uint64_t first_chunks[LANES]) {
  self->progress_at = self->peers.node->now;
  for (size_t i = 0; i < LANES && self->to_switch.windows[i].flights; i++) {
    struct call_lane *lane = &self->lanes[i];
    struct butterfly *butterfly = &lane->butterflies[ROUTE_SWITCH];
    if (!detour_start(&lane->detour, &self->to_switch.windows[i], first_chunks[i]) ||
        detour_may_round_anew(&lane->detour))
      return false;
    butterfly->feed = &lane->detour.feed;
    butterfly->oldest = butterfly->next = first_chunks[i];
  }
  return true;
}

void carriers_stop(struct carriers *self) {
  peers_stop(&self->peers);
  switch_path_free(&self->to_switch);
  for (struct call_lane *lane = self->lanes; lane < self->lanes + LANES; lane++) {
    shared_pool_stop(&lane->shared);
    for (enum call_route route = 0; route < ROUTES; route++)
      butterfly_free(&lane->butterflies[route]);
  }
  fold_free(&self->fold);
}
