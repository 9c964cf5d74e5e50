#include "core/group/rank/paths/shared_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { CHUNKS_A_RING = 4, CHUNKS_A_TURN = 64 };

struct shared_chunk {
  _Atomic uint64_t stamp; /* Its number plus 1, once the rest is written. */
  struct label label;
  uint32_t size, terms;
  _Alignas(64) uint8_t data[LARGEST_CHUNK];
};

struct shared_flight {
  struct ticket ticket; /* The call is NULL once the result is in. */
  struct chunk own;
};

/* A rank that combines for itself may be a whole window ahead of one that still reads its chunk. */
static uint32_t depth_of(const struct shared_pool *self) {
  return self->has_all_ranks ? 2 * self->slots : self->slots;
}

size_t shared_pool_size(const struct shared_pool *self) {
  return (self->neighbours->count + 1) * (size_t)depth_of(self) * sizeof(struct shared_chunk);
}

static struct shared_chunk *chunk_of(const struct shared_pool *self, uint32_t neighbour,
                                     uint64_t number) {
  return &self->chunks[(size_t)neighbour * depth_of(self) + number % depth_of(self)];
}

static struct shared_chunk *result_of(const struct shared_pool *self, uint64_t number) {
  return chunk_of(self, self->neighbours->count, number);
}

static struct shared_flight *flight_of(const struct shared_pool *self, uint64_t number) {
  return &self->flights[number % self->slots];
}

static void publish(struct shared_pool *self, struct shared_chunk *at, uint64_t number,
                    struct chunk chunk) {
  if (chunk.data != at->data)
    handover_copy(&self->handover, at->data, chunk.data, chunk.size);
  at->label = chunk.label;
  at->size = (uint32_t)chunk.size;
  at->terms = chunk.terms;
  atomic_store_explicit(&at->stamp, number + 1, memory_order_release);
  self->has_news = true;
}

static bool read_chunk(struct shared_chunk *at, uint64_t number, struct chunk *chunk) {
  if (atomic_load_explicit(&at->stamp, memory_order_acquire) != number + 1)
    return false;
  *chunk = (struct chunk){at->label, at->data, MIN(at->size, LARGEST_CHUNK), at->terms};
  return true;
}

/* Of the next chunk. It never succeeds for ranks that disagree. */
static bool combine(struct shared_pool *self, uint8_t *room, struct chunk *result) {
  struct chunk chunks[MOST_NEIGHBOURS];
  for (uint32_t i = 0; i < self->neighbours->count; i++)
    if (i == self->neighbours->own)
      chunks[i] = flight_of(self, self->combined)->own;
    else if (!read_chunk(chunk_of(self, i, self->combined), self->combined, &chunks[i]))
      return false;
  return fold_chunks(self->fold, chunks, self->neighbours->count, self->has_all_ranks, room,
                     result);
}

static bool settle(struct shared_pool *self, uint64_t number, const struct chunk *result,
                   bool is_last_try) {
  struct ticket *flight = &flight_of(self, number)->ticket;
  if (!self->source->settle(self->source, *flight, result, is_last_try))
    return false;
  flight->call = NULL;
  return true;
}

static bool take_sum(struct feed *feed, unsigned routes, uint8_t *room, struct ticket *ticket,
                     struct chunk *sum) {
  struct shared_pool *self = CONTAINER_OF(feed, struct shared_pool, sums);
  const struct ticket *flight = &flight_of(self, self->combined)->ticket;
  if (self->combined == self->next || !(routes >> flight->call->setting.route & 1) ||
      !combine(self, room, sum))
    return false;
  *ticket = (struct ticket){flight->call, flight->number, self->combined++};
  return true;
}

static bool settle_sum(struct feed *feed, struct ticket ticket, const struct chunk *result,
                       bool is_last_try) {
  struct shared_pool *self = CONTAINER_OF(feed, struct shared_pool, sums);
  struct shared_chunk *at = result_of(self, ticket.place);
  if (!settle(self, ticket.place, result, is_last_try))
    return false;
  publish(self, at, ticket.place,
          (struct chunk){result->label, result->data, .size = MIN(result->size, LARGEST_CHUNK)});
  return true;
}

static bool is_own_turn(const struct shared_pool *self, uint64_t number) {
  return self->neighbours->own == (self->has_all_ranks ? number % self->neighbours->count : 0);
}

static bool give_next(struct shared_pool *self) {
  struct shared_chunk *at = chunk_of(self, self->neighbours->own, self->next);
  struct shared_flight *flight = flight_of(self, self->next);
  if (self->next - self->oldest == self->slots ||
      turn_is_over(&self->turn, self->next, CHUNKS_A_TURN, self->node, self->memory->owner) ||
      !self->source->take(self->source, 1 << ROUTE_SWITCH | 1 << ROUTE_HOSTS, at->data,
                          &flight->ticket, &flight->own))
    return false;
  handover_note_chunk(&self->handover, self->next, flight->ticket.call->setting.sequence,
                      self->node->now);
  if (!is_own_turn(self, self->next) ||
      (self->has_all_ranks && flight->ticket.call->setting.is_direct))
    publish(self, at, self->next, flight->own);
  self->next++;
  return true;
}

static void combine_own_share(struct shared_pool *self) {
  _Alignas(64) uint8_t room[LARGEST_CHUNK];
  for (; self->combined < self->next; self->combined++) {
    uint64_t number = self->combined;
    bool is_direct = flight_of(self, number)->ticket.call->setting.is_direct;
    struct chunk result;
    if (!is_direct && !is_own_turn(self, number))
      continue;
    if (!combine(self, room, &result))
      return;
    if (!is_direct)
      publish(self, result_of(self, number), number, result);
    settle(self, number, &result, true);
  }
}

static void take_results(struct shared_pool *self) {
  struct chunk result;
  for (; self->oldest < self->combined; self->oldest++) {
    if (!flight_of(self, self->oldest)->ticket.call)
      continue;
    if (!read_chunk(result_of(self, self->oldest), self->oldest, &result))
      return;
    settle(self, self->oldest, &result, true);
  }
}

static void tell_news(struct shared_pool *self) {
  const struct neighbours *neighbours = self->neighbours;
  uint32_t concerned = self->has_all_ranks || !neighbours->own ? neighbours->count : 1;
  bool all_heard = true;
  for (uint32_t i = 0; self->has_news && i < concerned; i++)
    all_heard &= i == neighbours->own || self->memory->ring(self->memory, i);
  if ((self->has_news = !all_heard))
    actor_wake_by(self->memory->owner, self->node->now + MILLISECOND);
}

void shared_pool_step(struct shared_pool *self) {
  for (uint64_t before = NEVER; before != self->oldest + self->next;) {
    before = self->oldest + self->next;
    for (int i = 0; i < CHUNKS_A_RING && give_next(self); i++)
      continue;
    if (self->has_all_ranks)
      combine_own_share(self);
    else if (self->neighbours->own)
      self->combined = self->next;
    tell_news(self);
    take_results(self);
  }
}

bool shared_pool_start(struct shared_pool *self) {
  self->sums = (struct feed){take_sum, settle_sum};
  return (self->flights = calloc(self->slots, sizeof *self->flights)) != NULL;
}

void shared_pool_stop(struct shared_pool *self) {
  free(self->flights);
  self->flights = NULL;
}
