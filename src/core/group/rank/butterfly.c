#include "core/group/rank/butterfly.h"

#include "core/wire/streamed_chunk.h"

/* Several, so that the hosts' shares are nearly equal. */
enum { CHUNKS_FOR_EACH_HOST = 4, SHORTEST_CHUNK = 2048 };

/* The neighbouring ranks whose chunks meet in one pool. */
struct subtree {
  uint32_t first, ranks;
  uint32_t ranks_a_member;
  uint32_t hosts; /* The first so many take turns. A short member has enough to send already. */
};

static struct subtree subtree_of(const struct butterfly *self, uint32_t level, uint32_t rank) {
  uint32_t radix = self->sizes.radix, ranks_a_member = 1;
  while (level--)
    ranks_a_member *= radix;
  uint32_t span = ranks_a_member * radix, first = rank - rank % span;
  uint32_t ranks = MIN(span, self->peers.ranks - first), whole = 1;
  while (whole < ranks_a_member && whole * radix <= ranks)
    whole *= radix;
  return (struct subtree){first, ranks, ranks_a_member, ranks - ranks % whole};
}

/* Of the pool at that level which the rank's chunk passes. It also hosts one at each level below.
 */
static uint32_t host_of(const struct butterfly *self, uint32_t level, uint32_t rank,
                        uint64_t number) {
  struct subtree subtree = subtree_of(self, level, rank);
  return subtree.first + (uint32_t)(number % subtree.hosts);
}

static struct pool *pool_at(struct butterfly *self, uint32_t level) {
  if (self->pools[level])
    return self->pools[level];
  struct subtree subtree = subtree_of(self, level, self->peers.rank);
  ask_pool terms = {.members = howmany(subtree.ranks, subtree.ranks_a_member),
                    .ranks = self->peers.ranks,
                    .cells = howmany(self->sizes.slots, subtree.hosts),
                    .chunk_size = LARGEST_CHUNK,
                    .parent.kind = level + 1 < self->levels ? ADDRESS_LOCAL : ADDRESS_NONE};
  if (!(self->pools[level] = pool_open(&terms, self->kernels, 1)))
    fail_no_memory(self->peers.failure);
  return self->pools[level];
}

static void take_result(struct butterfly *self, const struct streamed_chunk *result) {
  struct call_chunk *flight = &self->flights[result->number % self->sizes.slots];
  if (result->number < self->oldest || result->number >= self->next || !flight->call)
    return;
  call_take_result(flight->call, flight->number, &result->chunk, true, self->peers.failure);
  flight->call = NULL;
  while (butterfly_is_busy(self) && !self->flights[self->oldest % self->sizes.slots].call)
    self->oldest++;
  self->progress_at = self->peers.node->now;
  actor_wake(self->peers.owner);
}

static void take(struct butterfly *self, uint32_t from, struct streamed_chunk given);

static void send(struct butterfly *self, uint32_t to, const struct streamed_chunk *out) {
  if (to == self->peers.rank) {
    take(self, to, *out);
    return;
  }
  struct block *block = streamed_chunk_write(out);
  if (!block) {
    fail_no_memory(self->peers.failure);
    return;
  }
  self->bytes_sent += block->size;
  peers_send(&self->peers, to, out->is_result ? PEER_ACCEPTED : PEER_DIALLED, block);
}

/* A cell is free again by the time that its next chunk comes, since that is `slots` later. */
static void pass_through_pool(struct butterfly *self, uint32_t level, uint32_t from,
                              struct streamed_chunk given) {
  uint32_t rank = self->peers.rank;
  struct pool *pool =
      host_of(self, level, rank, given.number) == rank ? pool_at(self, level) : NULL;
  if (!pool)
    return;
  struct subtree subtree = subtree_of(self, level, rank);
  uint64_t turn = given.number / subtree.hosts, cells = pool_terms(pool)->cells;
  struct header header = {given.is_result ? FRAME_RESULT : FRAME_CHUNK,
                          .index = (uint32_t)(turn % cells), .epoch = (uint32_t)(turn / cells)};
  given.chunk.label.member = (uint16_t)((from - subtree.first) / subtree.ranks_a_member);
  struct pool_action action = pool_take_chunk(pool, &header, &given.chunk);
  MARK_IF(action.kind == ACTION_PASS_UP && level, "butterfly: a chunk climbs three levels");
  if (action.kind == ACTION_PASS_UP)
    send(self, host_of(self, level + 1, rank, given.number),
         &(struct streamed_chunk){given.number, level + 1, false, pool_sum(pool, action.cell)});
  for (uint32_t member = 0; action.kind == ACTION_ANNOUNCE && member < pool_terms(pool)->members;
       member++) {
    uint32_t first = subtree.first + member * subtree.ranks_a_member;
    send(self, level ? host_of(self, level - 1, first, given.number) : first,
         &(struct streamed_chunk){given.number, level, true,
                                  pool_result(pool, action.cell, member)});
  }
}

static void take(struct butterfly *self, uint32_t from, struct streamed_chunk given) {
  if (self->peers.failure->status || given.level >= self->levels)
    return;
  if (given.is_result && !given.level)
    take_result(self, &given);
  else
    pass_through_pool(self, given.level - given.is_result, from, given);
}

static void on_block(struct peers *peers, uint32_t from, const struct message_block *block) {
  struct streamed_chunk given;
  if (streamed_chunk_parse(&given, block->bytes, block->size))
    take(CONTAINER_OF(peers, struct butterfly, peers), from, given);
  else
    fail(peers->failure, ASK_ERROR_CORRUPT, "a chunk from rank %u at %s was changed on its way",
         from, address_show(&peers->all[from].address).text);
  if (peers->failure->status)
    actor_wake(peers->owner);
}

/* Ranks of one node would otherwise keep it from its sockets for a whole call. */
static bool has_had_its_turn(struct butterfly *self) {
  uint64_t now = self->peers.node->now;
  if (now != self->turn_began_at) {
    self->turn_began_at = now;
    self->first_of_turn = self->next;
  }
  bool is_over = self->next - self->first_of_turn >= self->sizes.slots;
  if (is_over)
    actor_wake_by(self->peers.owner, now + 1);
  return is_over;
}

void butterfly_step(struct butterfly *self) {
  _Alignas(max_align_t) uint8_t data[LARGEST_CHUNK];
  struct call_chunk next;
  while (self->next - self->oldest < self->sizes.slots && !self->peers.failure->status &&
         !has_had_its_turn(self) && line_take(&self->line, &next)) {
    if (!butterfly_is_busy(self))
      self->progress_at = self->peers.node->now;
    struct streamed_chunk out = {self->next++, .chunk.data = data};
    self->flights[out.number % self->sizes.slots] = next;
    out.chunk.size = call_write_chunk(next.call, next.number, &out.chunk.label, data);
    send(self, host_of(self, 0, self->peers.rank, out.number), &out);
  }
}

struct call_setting butterfly_setting(const struct butterfly *self, struct call_setting setting,
                                      const struct signature *signature) {
  uint64_t elements =
      signature->collective == ASK_SPARSE_ALLREDUCE ? setting.all_pairs : signature->count;
  uint64_t share = elements * signature->element_size / (CHUNKS_FOR_EACH_HOST * setting.ranks);
  setting.chunk_size = (uint32_t)MIN(MAX(roundup(share + 1, 8), SHORTEST_CHUNK), LARGEST_CHUNK);
  setting.has_leaves = self->levels > 1;
  setting.as_words = false;
  setting.on_hosts = true;
  return setting;
}

bool butterfly_start(struct butterfly *self, struct butterfly_sizes sizes) {
  self->sizes = sizes;
  self->levels = 1;
  for (uint32_t span = sizes.radix; span < self->peers.ranks; span *= sizes.radix)
    self->levels++;
  self->peers.on_block = on_block;
  peers_start(&self->peers);
  return (self->flights = calloc(sizes.slots, sizeof *self->flights)) != NULL;
}

void butterfly_stop(struct butterfly *self) {
  peers_stop(&self->peers);
  for (; self->levels; self->levels--)
    pool_close(self->pools[self->levels - 1]);
  free(self->flights);
  self->flights = NULL;
}
