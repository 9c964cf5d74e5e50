#include "core/task/receive/row_receiver.h"

#include "core/wire/messages/tuple_list.h"
#include "core/wire/slot_key.h"

enum { SMALLEST_SAMPLE = 1 << 13, LARGEST_SAMPLE = 1 << 18 };

enum arrival row_receiver_admit(struct row_receiver *self, uint32_t seq) {
  int32_t ahead = seq_diff(seq, self->highest);
  MARK_IF(ahead <= -(int32_t)self->window, "receiver: stale row");
  if (ahead <= -(int32_t)self->window)
    return ARRIVAL_DROPPED;
  for (uint32_t passed = seq - (uint32_t)MIN(MAX(ahead, 0), (int32_t)self->window);
       passed != seq;) {
    passed++;
    self->seen[(passed & (self->window - 1)) / 64] &= ~(UINT64_C(1) << passed % 64);
  }
  if (ahead > 0)
    self->highest = seq;
  uint64_t *word = &self->seen[(seq & (self->window - 1)) / 64], bit = UINT64_C(1) << seq % 64;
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

/* A tuple is longer in a row than in a record, so a switch must keep some to be of any use. The
 * sample is large enough for a swap to have had its chance. */
static void judge_share_kept(struct row_receiver *self) {
  uint64_t offered = (uint64_t)MAX(seq_diff(self->offered, self->offered_at_look), 0),
           arrived = self->tuples - self->tuples_at_look;
  if (offered < MIN(MAX(16 * self->rounds->policy.cells, SMALLEST_SAMPLE), LARGEST_SAMPLE))
    return;
  self->offered_at_look = self->offered;
  self->tuples_at_look = self->tuples;
  if (arrived < offered - offered / 16)
    return;
  MARK("receiver: the switch keeps none of a sender's rows");
  self->rounds->counters.unkept++;
  stream_send(self->stream, &(struct message){.type = MESSAGE_UNKEPT});
}

static void take_tuples(struct row_receiver *self, const struct header *frame, uint32_t round,
                        const struct short_tuple *tuples, size_t count) {
  self->tuples += count;
  if (!rounds_take_row(self->rounds, frame, round, tuples, count))
    self->not_offered += (uint32_t)count;
}

static void end_frame(struct row_receiver *self, const struct header *frame) {
  /* A swap sends a whole window past the cells, which says nothing of the keys. */
  uint32_t not_offered = self->not_offered;
  self->not_offered = 0;
  self->offered_at_look += not_offered;
  self->tuples_at_look += not_offered;
  int32_t offered = seq_diff(frame->offered, self->offered);
  if (offered <= 0)
    return;
  self->offered = frame->offered;
  judge_share_kept(self);
  rounds_weigh(self->rounds, frame, (uint32_t)offered - MIN((uint32_t)offered, not_offered));
}

struct relayed {
  struct row_receiver *receiver;
  struct header frame;
  uint32_t round;
};

static void take_relayed(void *user, const struct short_tuple *tuples, size_t count) {
  const struct relayed *relayed = user;
  take_tuples(relayed->receiver, &relayed->frame, relayed->round, tuples, count);
}

void row_receiver_on_misses(struct row_receiver *self, const struct message_tuples *misses) {
  struct relayed relayed = {
      self, {.epoch = misses->epoch, .offered = misses->offered}, misses->round};
  tuple_list_read(&misses->block, take_relayed, &relayed);
  end_frame(self, &relayed.frame);
}

static void on_rows(struct row_receiver *self, const struct frame *frame, const ask_address *from) {
  const struct geometry *geometry = &self->rounds->drain.geometry;
  struct frame_builder *acks = begin_answer(self, frame, from, FRAME_ROWS_ACK, 0);
  const uint8_t *row = frame->body, *end = row + frame->body_size;
  for (size_t size; (size = row_size(geometry, row, end)); row += size) {
    uint32_t seq = load_be32(row + ROW_SEQ_AT), bitmap = load_be32(row + ROW_BITMAP_AT);
    if (!bitmap) {
      pass_on_acks(acks, row);
      continue;
    }
    enum arrival arrival = row_receiver_admit(self, seq);
    if (arrival != ARRIVAL_DROPPED)
      frame_builder_ack(acks, seq, self->window > WINDOW_SIZE ? &self->recent : NULL);
    if (arrival != ARRIVAL_NEW)
      continue;
    struct short_tuple tuples[ROW_SLOTS];
    take_tuples(self, &frame->header, row_epoch(row), tuples, row_decode(tuples, geometry, row));
  }
  rounds_count_exchange(self->rounds, frame, 2 * ACK_SIZE);
  end_frame(self, &frame->header);
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  struct row_receiver *self = CONTAINER_OF(sink, struct row_receiver, sink);
  /* A row that went round the switch may yet pass through it when it is resent. */
  bool went_round = !(frame->header.flags & FLAG_STAMPED);
  uint8_t type = frame->header.type;
  MARK_IF(went_round && type != FRAME_PROBE, "receiver: frame that went round the switch");
  session_hear(stream_session(self->stream));
  if (type == FRAME_PROBE)
    on_probe(self, frame, from);
  else if (type == FRAME_ROWS && !went_round)
    on_rows(self, frame, from);
}

bool row_receiver_start(struct row_receiver *self, struct rounds *rounds, struct stream *stream,
                        struct channel_grant channel) {
  *self = (struct row_receiver){{channel.generation, .on_frame = on_frame},
                                rounds,
                                stream,
                                .tuples = self->tuples,
                                FIRST_SEQ - 1,
                                channel.window,
                                calloc(channel.window / 64, sizeof *self->seen),
                                .tuples_at_look = self->tuples};
  return self->seen && node_add_sink(rounds->party->node, SINKS_OF_RECEIVERS, &self->sink);
}

void row_receiver_stop(struct row_receiver *self) {
  if (self->rounds)
    node_remove_sink(self->rounds->party->node, SINKS_OF_RECEIVERS, &self->sink);
  free(self->seen);
  self->seen = NULL;
}
