#include "core/group/rank/paths/chunk_window.h"

#include "core/wire/messages/words.h"

#include <stdlib.h>

#define FIRST_BYTES_IN_FLIGHT (64 * KIB)
/* A result waits for the slowest rank, so results pass one another by more than rows do. */
#define SHORTEST_PAUSE_IF_OVERTAKEN MILLISECOND
#define SHORTEST_QUIET_PAUSE (3 * MILLISECOND)
enum { MOST_QUIET_QUERIES = 4 };
/* While nothing comes, another rank may just be late, so few chunks are asked after. */
enum { QUERIES_IN_SILENCE = 4 };
/* A burst crosses the kernels as one batch, and its results come back as one. */
enum { LONGEST_BURST = 32, BURSTS_IN_FLIGHT = 4 };

/* A device keeps no label, and makes its answer out of the query's. */
static void send(struct chunk_window *window, uint64_t chunk, uint8_t type, uint8_t flags) {
  struct pool_access *pool = window->pool;
  struct flight *flight = chunk_window_flight(window, chunk);
  uint64_t cells = chunk_window_kept(window);
  bool is_words = pool_is_of_words(pool);
  struct chunk out = type == FRAME_CHUNK || is_words ? flight->chunk : (struct chunk){0};
  struct header header = {type,
                          0,
                          pool->place.generation,
                          window->first_cell + (uint32_t)(chunk % cells),
                          (uint32_t)(chunk / cells),
                          .terms = type == FRAME_CHUNK ? out.terms : flight->resends};
  if (is_words)
    words_address(&header, &pool->place, pool->place.members);
  struct frame_builder *builder = &pool->node->builder;
  uint8_t *data = chunk_begin(builder, &header, &pool->to) + LABEL_SIZE;
  if (is_words)
    words_turn(data, flight->chunk.data, out.size);
  else
    memcpy(data, flight->chunk.data, out.size);
  out.label.flags |= flags;
  out.label.member = (uint16_t)pool->place.member;
  pool->bytes_sent += chunk_send(builder, &out.label, is_words ? WORDS_CHUNK_SIZE : out.size);
}

/* The chunk in flight that an answer is about, or NEVER. */
static uint64_t chunk_of(const struct chunk_window *window, const struct header *header) {
  uint64_t cells = chunk_window_kept(window), position = header->index - window->first_cell;
  uint64_t chunk = window->oldest + (position + cells - window->oldest % cells) % cells;
  bool is_awaited = chunk < window->next && (uint32_t)(chunk / cells) == header->epoch &&
                    chunk_window_flight(window, chunk)->ticket.call;
  MARK_IF(!is_awaited, "rank: late or repeated result");
  return is_awaited ? chunk : NEVER;
}

static struct sending sending_of(const struct chunk_window *window, uint64_t chunk) {
  return (struct sending){chunk_window_flight(window, chunk)->sent_at, (uint32_t)chunk};
}

/* A wrong result may be only this rank's copy, so the pool is asked for another. */
static void on_result(struct chunk_window *window, uint64_t chunk, const struct chunk *result) {
  struct flight *flight = chunk_window_flight(window, chunk);
  bool is_last_try = flight->had_wrong_result && (result->label.flags & LABEL_AGAIN);
  if (!window->feed->settle(window->feed, flight->ticket, result, is_last_try)) {
    if (!flight->had_wrong_result)
      send(window, chunk, FRAME_QUERY, 0);
    flight->had_wrong_result = true;
    return;
  }
  MARK_IF(flight->had_wrong_result, "rank: asks for another copy of a result");
  window->pool->progress_at = window->pool->node->now;
  /* An overtaken chunk may have waited for another rank's, which was lost. */
  bool is_latest = !(result->label.flags & LABEL_AGAIN) &&
                   flight->sent_at >= window->recovery.latest_answered.at;
  if (is_latest && flight->may_await_rank)
    recovery_on_held_answer(&window->recovery, sending_of(window, chunk));
  else if (is_latest)
    recovery_on_timed_answer(&window->recovery, sending_of(window, chunk), AT_FAR_END,
                             window->pool->node->now);
  flight->ticket.call = NULL;
  window->in_flight--;
  while (window->oldest < window->next && !chunk_window_flight(window, window->oldest)->ticket.call)
    window->oldest++;
}

void chunk_window_on_answer(struct chunk_window *window, const struct header *header,
                            const struct chunk *answer) {
  if (header->index - window->first_cell >= chunk_window_kept(window))
    return;
  uint64_t chunk = chunk_of(window, header);
  if (chunk == NEVER && (answer->label.flags & LABEL_AGAIN))
    recovery_on_needless_repeat(&window->recovery, window->pool->node->now);
  if (chunk == NEVER)
    return;
  bool is_missing = header->type == FRAME_MISSING;
  if (is_missing && window->pool->is_full &&
      header->terms != chunk_window_flight(window, chunk)->resends)
    return; /* It was asked before the chunk went again. */
  bool was_lost = is_missing || (answer->label.flags & LABEL_AGAIN &&
                                 !chunk_window_flight(window, chunk)->had_wrong_result);
  MARK_IF(is_missing, "rank: chunk was lost");
  MARK_IF(was_lost && !is_missing, "rank: result was lost");
  window->pool->resends += was_lost;
  uint64_t sent_at = chunk_window_flight(window, chunk)->sent_at;
  if (was_lost || (header->flags & FLAG_CONGESTED))
    recovery_on_congestion(&window->recovery, sent_at, window->pool->node->now);
  else
    recovery_on_delivery(&window->recovery, window->pool->chunk_size, sent_at,
                         window->pool->node->now);
  if (is_missing) {
    struct flight *flight = chunk_window_flight(window, chunk);
    flight->sent_at = window->pool->node->now;
    flight->quietly = flight->for_result = (struct asking){.at = flight->sent_at};
    flight->resends++;
    send(window, chunk, FRAME_CHUNK, 0);
  } else {
    on_result(window, chunk, answer);
  }
}

/* There is room for a last chunk that turns out too large. */
bool chunk_window_start(struct chunk_window *window) {
  const struct pool_access *pool = window->pool;
  struct congestion_limits bytes = {pool->chunk_size, FIRST_BYTES_IN_FLIGHT};
  recovery_init(&window->recovery,
                (struct recovery_terms){pool->round_trip, SHORTEST_PAUSE_IF_OVERTAKEN,
                                        pool->longest_pause, .bytes = bytes});
  return (window->flights = calloc(chunk_window_kept(window), sizeof *window->flights)) &&
         (window->data = malloc(chunk_window_kept(window) * pool->chunk_size + LARGEST_CHUNK));
}

void chunk_window_free(struct chunk_window *window) {
  free(window->flights);
  free(window->data);
  *window = (struct chunk_window){0};
}

static size_t bytes_in_flight(const struct chunk_window *window) {
  return (size_t)window->in_flight * window->pool->chunk_size;
}

static bool take_next_chunk(struct chunk_window *window) {
  struct pool_access *pool = window->pool;
  uint64_t now = pool->node->now;
  struct flight flight = {.sent_at = now, .quietly.at = now, .for_result.at = now};
  uint8_t *room = window->data + window->next % chunk_window_kept(window) * pool->chunk_size;
  if (!window->feed->take(window->feed, 1 << ROUTE_SWITCH, room, &flight.ticket, &flight.chunk))
    return false;
  if (flight.chunk.size > pool->chunk_size) {
    fail(pool->failure, ASK_ERROR_CORRUPT, "the chunks of this host's ranks are malformed");
    return false;
  }
  if (flight.chunk.data != room)
    flight.chunk.data = memcpy(room, flight.chunk.data, flight.chunk.size);
  const struct call *call = flight.ticket.call;
  flight.may_await_rank = call->setting.lane == LANE_IN_ORDER && !call->pass.received;
  if (!window->in_flight++)
    pool->progress_at = pool->node->now;
  *chunk_window_flight(window, window->next++) = flight;
  recovery_on_sent(&window->recovery, window->pool->chunk_size, bytes_in_flight(window),
                   window->pool->node->now);
  return true;
}

/* Bursts end at the same chunks on all ranks, so that one completes many chunks at once. */
static uint64_t end_of_burst(const struct chunk_window *window) {
  uint64_t allowed = MIN(recovery_allowed(&window->recovery) / window->pool->chunk_size,
                         window->pool->place.slots);
  uint64_t end =
      MIN(window->next - window->in_flight + allowed, window->oldest + window->pool->place.slots);
  uint64_t burst = floor_power_of_two(MIN(allowed / BURSTS_IN_FLIGHT, LONGEST_BURST) | 1);
  return MIN(end - end % burst, roundup(window->next + 1, burst));
}

/* Each rank begins a burst elsewhere, so that a switch's threads seldom want the same cell. */
static bool send_burst(struct chunk_window *window) {
  uint64_t first = window->next, end = end_of_burst(window);
  while (window->next < end && take_next_chunk(window))
    continue;
  uint64_t count = window->next - first, start = count * window->pool->stagger >> 16;
  for (uint64_t i = 0; i < count; i++)
    send(window, first + (start + i) % count, FRAME_CHUNK, 0);
  return count;
}

static bool is_time_to_ask(const struct pool_access *pool, struct asking *asking, uint64_t since,
                           uint64_t pause) {
  uint64_t now = pool->node->now;
  if (!actor_due(pool->owner, MAX(asking->at, since) + pause, now))
    return false;
  *asking = (struct asking){now, asking->times + 1};
  actor_wake_by(pool->owner, now + pause);
  return true;
}

/* A lost chunk holds up every rank. A query follows its chunk on the same path, so it need not wait
 * for the queue there, and one that draws no second copy of a result costs next to nothing. */
static void ask_quietly(struct chunk_window *window, uint64_t chunk, bool is_overtaken) {
  const struct pool_access *pool = window->pool;
  struct flight *flight = chunk_window_flight(window, chunk);
  struct asking *asking = &flight->quietly;
  if (is_overtaken && !flight->overtaken_at)
    flight->overtaken_at = pool->node->now;
  uint64_t pause = (2 * pool->round_trip + SHORTEST_QUIET_PAUSE) << asking->times;
  if (pool->is_full && asking->times < MOST_QUIET_QUERIES &&
      is_time_to_ask(pool, asking, is_overtaken ? flight->overtaken_at : pool->progress_at, pause))
    send(window, chunk, FRAME_QUERY, LABEL_QUIET);
}

/* A rank cannot tell who lost what, so it asks the pool, and resends only what that lacks. */
static void query_overdue(struct chunk_window *window) {
  unsigned in_silence = 0;
  for (uint64_t chunk = window->oldest; chunk < window->next; chunk++) {
    struct flight *flight = chunk_window_flight(window, chunk);
    bool overtaken = recovery_is_overtaken(&window->recovery, sending_of(window, chunk));
    if (!flight->ticket.call)
      continue;
    /* All that follow one which went only once have gone later still. */
    bool is_spared = !overtaken && !flight->resends && ++in_silence > QUERIES_IN_SILENCE;
    if (is_spared)
      return;
    struct timeouts timeouts = recovery_timeouts(&window->recovery, flight->for_result.times);
    if (is_time_to_ask(window->pool, &flight->for_result, 0,
                       overtaken ? timeouts.if_overtaken : timeouts.usual))
      send(window, chunk, FRAME_QUERY, 0);
    else
      ask_quietly(window, chunk, overtaken || flight->resends);
  }
}

void chunk_window_step(struct chunk_window *window) {
  while (recovery_may_send(&window->recovery, bytes_in_flight(window), window->pool->node,
                           window->pool->owner) &&
         send_burst(window))
    continue;
  query_overdue(window);
}
