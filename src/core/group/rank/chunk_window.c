#include "core/group/rank/chunk_window.h"

#include "core/wire/words.h"

#include <stdlib.h>

#define FIRST_BYTES_IN_FLIGHT (64 * KIB)
/* A result waits for the slowest rank, so results pass one another by more than rows do. */
#define SHORTEST_PAUSE_IF_OVERTAKEN MILLISECOND
/* While nothing comes, another rank may just be late, so few chunks are asked after. */
enum { QUERIES_IN_SILENCE = 4 };
/* A burst crosses the kernels as one batch, and its results come back as one. */
enum { LONGEST_BURST = 32, BURSTS_IN_FLIGHT = 4 };

static struct flight *flight_of(const struct chunk_window *window, uint64_t chunk) {
  return &window->flights[chunk % window->place.slots];
}

static void send(struct chunk_window *window, uint64_t chunk, uint8_t type) {
  uint32_t cells = 2 * window->place.slots;
  struct header header = {type, 0, window->place.generation, (uint32_t)(chunk % cells),
                          .epoch = (uint32_t)(chunk / cells)};
  bool is_words = chunk_window_carries_words(window);
  if (is_words)
    words_address(&header, &window->place, window->ranks);
  struct frame_builder *builder = &window->node->builder;
  uint8_t *data = chunk_begin(builder, &header, &window->to) + LABEL_SIZE;
  struct flight *flight = flight_of(window, chunk);
  struct label label = {0};
  /* A device keeps no label, and makes its answer out of the query's. */
  size_t size = type == FRAME_CHUNK || is_words
                    ? call_write_chunk(flight->call, flight->number, &label, data)
                    : 0;
  if (is_words)
    words_turn(data, data, size);
  label.member = (uint16_t)window->place.member;
  window->bytes_sent += chunk_send(builder, &label, is_words ? WORDS_CHUNK_SIZE : size);
  flight->asked_at = window->node->now;
}

/* The chunk in flight that an answer is about, or NEVER. */
static uint64_t chunk_of(const struct chunk_window *window, const struct header *header) {
  uint64_t cells = 2 * window->place.slots, position = header->index;
  uint64_t chunk = window->oldest + (position + cells - window->oldest % cells) % cells;
  bool is_awaited = position < cells && chunk < window->next &&
                    (uint32_t)(chunk / cells) == header->epoch && flight_of(window, chunk)->call;
  MARK_IF(!is_awaited, "rank: late or repeated result");
  return is_awaited ? chunk : NEVER;
}

static struct sending sending_of(const struct chunk_window *window, uint64_t chunk) {
  return (struct sending){flight_of(window, chunk)->sent_at, (uint32_t)chunk};
}

/* A wrong result may be only this rank's copy, so the pool is asked for another. */
static void on_result(struct chunk_window *window, uint64_t chunk, const struct chunk *result) {
  struct flight *flight = flight_of(window, chunk);
  bool is_last_try = flight->had_wrong_result && (result->label.flags & LABEL_AGAIN);
  if (!call_take_result(flight->call, flight->number, result, is_last_try, window->failure)) {
    if (!flight->had_wrong_result)
      send(window, chunk, FRAME_QUERY);
    flight->had_wrong_result = true;
    return;
  }
  MARK_IF(flight->had_wrong_result, "rank: asks for another copy of a result");
  window->progress_at = window->node->now;
  /* An overtaken chunk may have waited for another rank's, which was lost. */
  if (!(result->label.flags & LABEL_AGAIN) &&
      flight->sent_at >= window->recovery.latest_answered.at)
    recovery_on_timed_answer(&window->recovery, sending_of(window, chunk), AT_FAR_END,
                             window->node->now);
  flight->call = NULL;
  window->in_flight--;
  while (window->oldest < window->next && !flight_of(window, window->oldest)->call)
    window->oldest++;
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct chunk_window *window = CONTAINER_OF(sink, struct chunk_window, sink);
  struct chunk answer;
  if (window->failure->status || !frame_is_of_group(frame->header.type) ||
      !chunk_parse(&answer, frame))
    return;
  if (frame->header.type == FRAME_REPLICA) {
    replica_on_answer(&window->replica, frame);
    actor_wake(window->owner);
    return;
  }
  struct header header = frame->header;
  uint8_t words[WORDS_CHUNK_SIZE];
  if (chunk_window_carries_words(window)) {
    header.index >>= WORDS_CELL_SHIFT;
    words_turn(words, answer.data, answer.size);
    answer = (struct chunk){answer.label, words, MIN(answer.size, sizeof words)};
  }
  uint64_t chunk = chunk_of(window, &header);
  if (chunk == NEVER && (answer.label.flags & LABEL_AGAIN))
    recovery_on_needless_repeat(&window->recovery, window->node->now);
  if (chunk == NEVER)
    return;
  bool is_missing = frame->header.type == FRAME_MISSING;
  bool was_lost = is_missing ||
                  (answer.label.flags & LABEL_AGAIN && !flight_of(window, chunk)->had_wrong_result);
  MARK_IF(is_missing, "rank: chunk was lost");
  MARK_IF(was_lost && !is_missing, "rank: result was lost");
  window->resends += was_lost;
  uint64_t sent_at = flight_of(window, chunk)->sent_at;
  if (was_lost || (frame->header.flags & FLAG_CONGESTED))
    recovery_on_congestion(&window->recovery, sent_at, window->node->now);
  else
    recovery_on_delivery(&window->recovery, window->chunk_size, sent_at, window->node->now);
  if (is_missing) {
    struct flight *flight = flight_of(window, chunk);
    flight->sent_at = window->node->now;
    flight->queries = 0;
    flight->was_resent = true;
    send(window, chunk, FRAME_CHUNK);
  } else {
    on_result(window, chunk, &answer);
  }
  actor_wake(window->owner);
}

bool chunk_window_start(struct chunk_window *window, uint32_t chunk_size, uint64_t round_trip) {
  window->sink =
      (struct sink){window->place.member_generation + window->place.member, .on_frame = on_frame};
  window->chunk_size = chunk_size;
  struct congestion_limits bytes = {chunk_size, FIRST_BYTES_IN_FLIGHT};
  recovery_init(&window->recovery, (struct recovery_terms){round_trip, SHORTEST_PAUSE_IF_OVERTAKEN,
                                                           window->longest_pause, .bytes = bytes});
  return (window->flights = calloc(window->place.slots, sizeof *window->flights)) &&
         node_add_sink(window->node, SINKS_OF_SENDERS, &window->sink);
}

void chunk_window_stop(struct chunk_window *window) {
  if (window->flights)
    node_remove_sink(window->node, SINKS_OF_SENDERS, &window->sink);
  free(window->flights);
  window->flights = NULL;
}

static size_t bytes_in_flight(const struct chunk_window *window) {
  return (size_t)window->in_flight * window->chunk_size;
}

static bool take_next_chunk(struct chunk_window *window) {
  struct call_chunk next;
  if (!line_take(&window->line, &next))
    return false;
  if (!window->in_flight++)
    window->progress_at = window->node->now;
  *flight_of(window, window->next++) =
      (struct flight){next.call, next.number, .sent_at = window->node->now};
  recovery_on_sent(&window->recovery, window->chunk_size, bytes_in_flight(window),
                   window->node->now);
  return true;
}

/* Bursts end at the same chunks on all ranks, so that one completes many chunks at once. */
static uint64_t end_of_burst(const struct chunk_window *window) {
  uint64_t allowed =
      MIN(recovery_allowed(&window->recovery) / window->chunk_size, window->place.slots);
  uint64_t end =
      MIN(window->next - window->in_flight + allowed, window->oldest + window->place.slots);
  uint64_t burst = floor_power_of_two(MIN(allowed / BURSTS_IN_FLIGHT, LONGEST_BURST) | 1);
  return MIN(end - end % burst, roundup(window->next + 1, burst));
}

/* Each rank begins a burst elsewhere, so that a switch's threads seldom want the same cell. */
static bool send_burst(struct chunk_window *window) {
  uint64_t first = window->next, end = end_of_burst(window);
  while (window->next < end && take_next_chunk(window))
    continue;
  uint64_t count = window->next - first, start = count * window->stagger >> 16;
  for (uint64_t i = 0; i < count; i++)
    send(window, first + (start + i) % count, FRAME_CHUNK);
  return count;
}

/* A rank cannot tell who lost what, so it asks the pool, and resends only what that lacks. */
static void query_overdue(struct chunk_window *window) {
  uint64_t now = window->node->now;
  unsigned in_silence = 0;
  for (uint64_t chunk = window->oldest; chunk < window->next; chunk++) {
    struct flight *flight = flight_of(window, chunk);
    bool overtaken = recovery_is_overtaken(&window->recovery, sending_of(window, chunk));
    if (!flight->call)
      continue;
    /* All that follow one which went only once have gone later still. */
    bool is_spared = !overtaken && ++in_silence > QUERIES_IN_SILENCE;
    if (is_spared && !flight->was_resent)
      return;
    if (is_spared)
      continue;
    struct timeouts timeouts = recovery_timeouts(&window->recovery, flight->queries);
    uint64_t pause = overtaken ? timeouts.if_overtaken : timeouts.usual;
    if (!actor_due(window->owner, flight->asked_at + pause, now))
      continue;
    flight->queries++;
    send(window, chunk, FRAME_QUERY);
    actor_wake_by(window->owner, now + pause);
  }
}

void chunk_window_step(struct chunk_window *window) {
  if (!window->flights)
    return;
  replica_step(&window->replica, window->node, window->owner, &window->place);
  while (
      window->line.calls &&
      recovery_may_send(&window->recovery, bytes_in_flight(window), window->node, window->owner) &&
      send_burst(window))
    continue;
  query_overdue(window);
}
