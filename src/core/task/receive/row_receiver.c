#include "core/task/receive/row_receiver.h"

#include "core/wire/slot_key.h"

enum arrival row_receiver_admit(struct row_receiver *self, uint32_t seq) {
  int32_t ahead = seq_diff(seq, self->highest);
  MARK_IF(ahead <= -WINDOW_SIZE, "receiver: stale row");
  if (ahead <= -WINDOW_SIZE)
    return ARRIVAL_DROPPED;
  for (uint32_t passed = seq - (uint32_t)MIN(MAX(ahead, 0), WINDOW_SIZE); passed != seq;) {
    passed++;
    self->seen[passed % WINDOW_SIZE / 64] &= ~(UINT64_C(1) << passed % 64);
  }
  if (ahead > 0)
    self->highest = seq;
  uint64_t *word = &self->seen[seq % WINDOW_SIZE / 64], bit = UINT64_C(1) << seq % 64;
  bool seen = *word & bit;
  MARK_IF(seen, "receiver: repeated row");
  *word |= bit;
  return seen ? ARRIVAL_REPEAT : ARRIVAL_NEW;
}

static struct frame_builder *begin_answer(struct row_receiver *self, const struct frame *frame,
                                          const ask_address *from, uint8_t type, uint8_t flags) {
  struct frame_builder *builder = &self->rounds->party->node->builder;
  struct header header = {.type = type,
                          .flags = flags | (frame->header.flags & FLAG_CONGESTED),
                          .generation = frame->header.generation,
                          .index = frame->header.index,
                          .epoch = frame->header.epoch,
                          .sent_at = frame->header.sent_at};
  frame_builder_begin(builder, &header, from, MIN_FRAME_LIMIT);
  return builder;
}

static void on_probe(struct row_receiver *self, const struct frame *frame,
                     const ask_address *from) {
  if (frame->body_size < PROBE_SIZE)
    return;
  uint8_t crossed = frame->header.flags & FLAG_STAMPED ? FLAG_CROSSED : 0;
  struct frame_builder *answer = begin_answer(self, frame, from, FRAME_PROBE_ACK, crossed);
  /* A P4 target takes nothing shorter than an ACK for a frame. */
  memcpy(memset(frame_builder_append(answer, ACK_SIZE), 0, ACK_SIZE), frame->body, PROBE_SIZE);
  frame_builder_flush(answer);
}

/* A switch that cannot both answer and forward leaves its ACKs to the receiver. */
static void pass_on_acks(struct frame_builder *acks, const uint8_t *run) {
  memcpy(frame_builder_append(acks, ACK_SIZE), run, ACK_SIZE);
}

static void on_rows(struct row_receiver *self, const struct frame *frame, const ask_address *from) {
  const struct geometry *geometry = &self->rounds->drain.geometry;
  struct frame_builder *acks = begin_answer(self, frame, from, FRAME_ROWS_ACK, 0);
  uint32_t not_offered = 0;
  const uint8_t *row = frame->body, *end = row + frame->body_size;
  for (size_t size; (size = row_size(geometry, row, end)); row += size) {
    uint32_t seq = load_be32(row + ROW_SEQ_AT), bitmap = load_be32(row + ROW_BITMAP_AT);
    if (!bitmap && frame->header.type == FRAME_ROWS) {
      pass_on_acks(acks, row);
      continue;
    }
    enum arrival arrival = row_receiver_admit(self, seq);
    if (arrival != ARRIVAL_DROPPED)
      frame_builder_ack(acks, seq);
    if (arrival != ARRIVAL_NEW)
      continue;
    struct short_tuple tuples[ROW_SLOTS];
    size_t count = slot_groups_decode(tuples, geometry, bitmap, row + ROW_HEADER_SIZE, 4);
    self->tuples += count;
    if (!rounds_take_row(self->rounds, &frame->header, load_be32(row + ROW_EPOCH_AT), tuples,
                         count))
      not_offered += (uint32_t)count;
  }
  int32_t offered = seq_diff(frame->header.offered, self->offered);
  if (offered <= 0)
    return;
  self->offered = frame->header.offered;
  rounds_weigh(self->rounds, &frame->header,
               (uint32_t)offered - MIN((uint32_t)offered, not_offered));
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  struct row_receiver *self = CONTAINER_OF(sink, struct row_receiver, sink);
  /* A row that went round the switch may yet pass through it when it is resent. */
  bool went_round = !(frame->header.flags & FLAG_STAMPED);
  uint8_t type = frame->header.type, scratch[MAX_ROW_SIZE];
  struct frame packed = *frame;
  MARK_IF(went_round && type != FRAME_PROBE, "receiver: frame that went round the switch");
  if (type == FRAME_PROBE)
    on_probe(self, frame, from);
  else if (went_round)
    return;
  else if (type == FRAME_ROWS ||
           (type == FRAME_FULL_ROW && row_compact(&packed, scratch, &self->rounds->drain.geometry)))
    on_rows(self, &packed, from);
}

bool row_receiver_start(struct row_receiver *self, struct rounds *rounds, uint64_t generation) {
  *self = (struct row_receiver){
      {generation, .on_frame = on_frame}, rounds, .tuples = self->tuples, .highest = FIRST_SEQ - 1};
  return node_add_sink(rounds->party->node, SINKS_OF_RECEIVERS, &self->sink);
}

void row_receiver_stop(struct row_receiver *self) {
  if (self->rounds)
    node_remove_sink(self->rounds->party->node, SINKS_OF_RECEIVERS, &self->sink);
}
