#include "core/group/conveyor.h"

#include "core/group/words.h"

#include <stdlib.h>

#define FIRST_BYTES_IN_FLIGHT (64 * KIB)
/* A busy host can leave a rank waiting for milliseconds, which is no loss. */
#define SHORTEST_PAUSE (12 * MILLISECOND)
#define SHORTEST_PAUSE_IF_OVERTAKEN MILLISECOND
/* While nothing comes, another rank may just be late, so few chunks are asked after. */
enum { FEWEST_IN_FLIGHT = 4, QUERIES_IN_SILENCE = 4, MOST_DOUBLINGS = 16, MOST_CAUTION = 4 };
/* A burst crosses the kernels as one batch, and its results come back as one. */
enum { LONGEST_BURST = 32, BURSTS_IN_FLIGHT = 4, MOST_RANKS_FOR_RUNS = 16 };

static struct flight *flight_of(const struct conveyor *conveyor, uint64_t chunk) {
  return &conveyor->flights[chunk % conveyor->place.slots];
}

/* All ranks send a run to its host at once, so among many ranks a long one floods that link. */
static uint32_t run_length_of(const struct conveyor *conveyor) {
  return conveyor->pool_count <= MOST_RANKS_FOR_RUNS ? RUN_LENGTH : 1;
}

static void send(struct conveyor *conveyor, uint64_t chunk, uint8_t type) {
  uint32_t cells = 2 * conveyor->place.slots, position = (uint32_t)(chunk % cells);
  uint32_t length = run_length_of(conveyor), run = position / length,
           pool = run % conveyor->pool_count;
  struct header header = {type, 0, conveyor->place.generation + pool,
                          run / conveyor->pool_count * length + position % length,
                          .epoch = (uint32_t)(chunk / cells)};
  bool is_words = conveyor_carries_words(conveyor);
  if (is_words)
    words_address(&header, &conveyor->place, conveyor->ranks);
  struct frame_builder *builder = &conveyor->node->builder;
  uint8_t *data = chunk_begin(builder, &header, &conveyor->pools[pool]) + LABEL_SIZE;
  struct flight *flight = flight_of(conveyor, chunk);
  struct label label = {0};
  /* A device keeps no label, and makes its answer out of the query's. */
  size_t size = type == FRAME_CHUNK || is_words
                    ? call_write_chunk(flight->call, flight->number, &label, data)
                    : 0;
  if (is_words)
    words_turn(data, data, size);
  label.member = (uint16_t)conveyor->place.member;
  conveyor->bytes_sent += chunk_send(builder, &label, is_words ? WORDS_CHUNK_SIZE : size);
  flight->asked_at = conveyor->node->now;
}

/* The chunk in flight that an answer is about, or NEVER. */
static uint64_t chunk_of(const struct conveyor *conveyor, const struct header *header,
                         uint32_t sender) {
  uint64_t cells = 2 * conveyor->place.slots, pool = sender % conveyor->pool_count;
  uint64_t length = run_length_of(conveyor),
           run = header->index / length * conveyor->pool_count + pool;
  uint64_t position = run * length + header->index % length;
  uint64_t chunk = conveyor->oldest + (position + cells - conveyor->oldest % cells) % cells;
  bool is_awaited = position < cells && chunk < conveyor->next &&
                    (uint32_t)(chunk / cells) == header->epoch && flight_of(conveyor, chunk)->call;
  MARK_IF(!is_awaited, "rank: late or repeated result");
  return is_awaited ? chunk : NEVER;
}

/* Once for all that was in flight together. */
static void slow_down(struct conveyor *conveyor, uint64_t chunk) {
  if (chunk < conveyor->recovering_until)
    return;
  conveyor->recovering_until = conveyor->next;
  conveyor->caution -= conveyor->caution > 0;
  conveyor->allowed = conveyor->threshold = MAX(conveyor->allowed / 2, FEWEST_IN_FLIGHT);
}

/* The first result was only late, so the query made the link carry it twice. */
static void on_needless_repeat(struct conveyor *conveyor) {
  if (conveyor->oldest < conveyor->cautioned_until)
    return;
  conveyor->cautioned_until = conveyor->next + 1;
  conveyor->caution += conveyor->caution < MOST_CAUTION;
}

static void speed_up(struct conveyor *conveyor) {
  conveyor->allowed +=
      conveyor->allowed < conveyor->threshold ? 1 : FEWEST_IN_FLIGHT / conveyor->allowed;
  conveyor->allowed = MIN(conveyor->allowed, (float)conveyor->place.slots);
}

static void on_result(struct conveyor *conveyor, uint64_t chunk, const struct chunk *result) {
  struct flight *flight = flight_of(conveyor, chunk);
  struct call *call = flight->call;
  conveyor->progress_at = conveyor->node->now;
  if (!(result->label.flags & LABEL_AGAIN) && flight->sent_at >= conveyor->last_done_sent_at) {
    round_trip_measure(&conveyor->round_trip, conveyor->node->now - flight->sent_at);
    conveyor->last_done_sent_at = flight->sent_at;
    conveyor->last_done = chunk;
  }
  flight->call = NULL;
  conveyor->in_flight--;
  while (conveyor->oldest < conveyor->next && !flight_of(conveyor, conveyor->oldest)->call)
    conveyor->oldest++;
  call_take_result(call, flight->number, result, conveyor->failure);
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct conveyor *conveyor = CONTAINER_OF(sink, struct conveyor, sink);
  struct chunk answer;
  if (conveyor->failure->status || !frame_is_of_group(frame->header.type) ||
      !chunk_parse(&answer, frame))
    return;
  if (frame->header.type == FRAME_SEAT) {
    seat_on_answer(&conveyor->seat, frame);
    actor_wake(conveyor->owner);
    return;
  }
  struct header header = frame->header;
  uint8_t words[WORDS_CHUNK_SIZE];
  if (conveyor_carries_words(conveyor)) {
    header.index >>= WORDS_CELL_SHIFT;
    words_turn(words, answer.data, answer.size);
    answer = (struct chunk){answer.label, words, MIN(answer.size, sizeof words)};
  }
  uint64_t chunk = chunk_of(conveyor, &header, answer.label.member);
  if (chunk == NEVER && (answer.label.flags & LABEL_AGAIN))
    on_needless_repeat(conveyor);
  if (chunk == NEVER)
    return;
  bool is_missing = frame->header.type == FRAME_MISSING;
  bool was_lost = is_missing || (answer.label.flags & LABEL_AGAIN);
  MARK_IF(is_missing, "rank: chunk was lost");
  MARK_IF(was_lost && !is_missing, "rank: result was lost");
  conveyor->resends += was_lost;
  if (was_lost || (frame->header.flags & FLAG_CONGESTED))
    slow_down(conveyor, chunk);
  else
    speed_up(conveyor);
  if (is_missing) {
    struct flight *flight = flight_of(conveyor, chunk);
    flight->sent_at = conveyor->node->now;
    flight->queries = 0;
    send(conveyor, chunk, FRAME_CHUNK);
  } else {
    on_result(conveyor, chunk, &answer);
  }
  actor_wake(conveyor->owner);
}

bool conveyor_start(struct conveyor *conveyor, uint32_t chunk_size, uint64_t round_trip) {
  conveyor->sink = (struct sink){conveyor->place.member_generation + conveyor->place.member,
                                 .on_frame = on_frame};
  conveyor->threshold = (float)conveyor->place.slots;
  conveyor->allowed = (float)MAX(FIRST_BYTES_IN_FLIGHT / chunk_size, FEWEST_IN_FLIGHT);
  conveyor->round_trip = (struct round_trip){round_trip, round_trip / 2};
  return (conveyor->flights = calloc(conveyor->place.slots, sizeof *conveyor->flights)) &&
         node_add_sink(conveyor->node, SINKS_OF_SENDERS, &conveyor->sink);
}

void conveyor_stop(struct conveyor *conveyor) {
  if (conveyor->flights)
    node_remove_sink(conveyor->node, SINKS_OF_SENDERS, &conveyor->sink);
  free(conveyor->flights);
  conveyor->flights = NULL;
  conveyor->line = NULL;
}

void conveyor_append(struct conveyor *conveyor, struct call *call) {
  DL_APPEND2(conveyor->line, call, in_line_prev, in_line);
}

/* A call between two passes holds up those behind it, as it does on every rank. */
static bool take_next_chunk(struct conveyor *conveyor) {
  struct call *call = conveyor->line;
  if (!call || call->pass.sent == call->pass.chunks)
    return false;
  if (!conveyor->in_flight++)
    conveyor->progress_at = conveyor->node->now;
  *flight_of(conveyor, conveyor->next++) =
      (struct flight){call, call->pass.sent++, .sent_at = conveyor->node->now};
  if (call->pass.sent == call->pass.chunks && !call_has_more_passes(call))
    DL_DELETE2(conveyor->line, call, in_line_prev, in_line);
  return true;
}

/* Bursts end at the same chunks on all ranks, so that one completes many chunks at once. */
static uint64_t end_of_burst(const struct conveyor *conveyor) {
  uint64_t allowed = MIN((uint64_t)conveyor->allowed, conveyor->place.slots);
  uint64_t end =
      MIN(conveyor->next - conveyor->in_flight + allowed, conveyor->oldest + conveyor->place.slots);
  return end - end % floor_power_of_two(MIN(allowed / BURSTS_IN_FLIGHT, LONGEST_BURST) | 1);
}

/* Each rank begins a burst elsewhere, so that a switch's threads seldom want the same cell. */
static void send_burst(struct conveyor *conveyor) {
  uint64_t first = conveyor->next, end = end_of_burst(conveyor);
  while (conveyor->next < end && take_next_chunk(conveyor))
    continue;
  uint64_t count = conveyor->next - first, start = count * conveyor->stagger >> 16;
  for (uint64_t i = 0; i < count; i++)
    send(conveyor, first + (start + i) % count, FRAME_CHUNK);
}

static bool is_overtaken(const struct conveyor *conveyor, uint64_t chunk) {
  uint64_t sent_at = flight_of(conveyor, chunk)->sent_at;
  return sent_at < conveyor->last_done_sent_at ||
         (sent_at == conveyor->last_done_sent_at && chunk < conveyor->last_done);
}

/* A rank cannot tell who lost what, so it asks the pool, and resends only what that lacks. */
static void query_overdue(struct conveyor *conveyor) {
  uint64_t expected = round_trip_bound(&conveyor->round_trip), now = conveyor->node->now;
  unsigned in_silence = 0;
  for (uint64_t chunk = conveyor->oldest; chunk < conveyor->next; chunk++) {
    struct flight *flight = flight_of(conveyor, chunk);
    bool overtaken = is_overtaken(conveyor, chunk);
    if (!flight->call || (!overtaken && ++in_silence > QUERIES_IN_SILENCE))
      continue;
    uint64_t pause = overtaken ? MAX(expected, SHORTEST_PAUSE_IF_OVERTAKEN) << conveyor->caution
                               : MAX(2 * expected, SHORTEST_PAUSE);
    pause = MIN(pause << flight->queries, conveyor->longest_pause);
    if (!actor_due(conveyor->owner, flight->asked_at + pause, now))
      continue;
    flight->queries += flight->queries < MOST_DOUBLINGS;
    send(conveyor, chunk, FRAME_QUERY);
    actor_wake_by(conveyor->owner, now + pause);
  }
}

void conveyor_step(struct conveyor *conveyor) {
  if (!conveyor->flights)
    return;
  seat_step(&conveyor->seat, conveyor->node, conveyor->owner, &conveyor->place);
  send_burst(conveyor);
  query_overdue(conveyor);
}
