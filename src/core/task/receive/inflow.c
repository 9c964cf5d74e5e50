/* What a receiver does with a sender's frames. */
#include "core/task/receive/receiver.h"

static struct frame_builder *begin_answer(struct member *member, const struct frame *frame,
                                          const ask_address *from, uint8_t type, uint8_t flags) {
  struct frame_builder *builder = &member->receiver->party.node->builder;
  struct header header = {.type = type,
                          .flags = flags | (frame->header.flags & FLAG_CONGESTED),
                          .generation = frame->header.generation,
                          .index = frame->header.index,
                          .epoch = frame->header.epoch,
                          .sent_at = frame->header.sent_at};
  frame_builder_begin(builder, &header, from, MIN_FRAME_LIMIT);
  return builder;
}

static void on_probe(struct member *member, const struct frame *frame, const ask_address *from) {
  if (frame->body_size < PROBE_SIZE)
    return;
  uint8_t crossed = frame->header.flags & FLAG_STAMPED ? FLAG_CROSSED : 0;
  struct frame_builder *answer = begin_answer(member, frame, from, FRAME_PROBE_ACK, crossed);
  /* A P4 target takes nothing shorter than an ACK for a frame. */
  memcpy(memset(frame_builder_append(answer, ACK_SIZE), 0, ACK_SIZE), frame->body, PROBE_SIZE);
  frame_builder_flush(answer);
}

/* A switch that cannot both answer and forward leaves its ACKs to the receiver. */
static void pass_on_acks(struct frame_builder *acks, const uint8_t *run) {
  memcpy(frame_builder_append(acks, ACK_SIZE), run, ACK_SIZE);
}

static void on_rows(struct member *member, const struct frame *frame, const ask_address *from,
                    bool leased) {
  struct receiver *receiver = member->receiver;
  struct swap_policy *policy = &receiver->lease.policy;
  struct frame_builder *acks = begin_answer(member, frame, from, FRAME_ROWS_ACK, 0);
  /* Once a swap has begun, the policy watches the epoch that it leads to. */
  bool is_current = leased && frame->header.epoch == receiver->lease.drain.swaps;
  uint32_t not_offered = 0;
  const uint8_t *row = frame->body, *end = row + frame->body_size;
  for (size_t size; (size = row_size(&receiver->geometry, row, end)); row += size) {
    uint32_t seq = load_be32(row + ROW_SEQ_AT), bitmap = load_be32(row + ROW_BITMAP_AT);
    if (!bitmap && leased && frame->header.type == FRAME_ROWS) {
      pass_on_acks(acks, row);
      continue;
    }
    enum arrival arrival = row_inbox_admit(&member->rows, seq);
    if (arrival != ARRIVAL_DROPPED)
      frame_builder_ack(acks, seq);
    if (arrival != ARRIVAL_NEW)
      continue;
    unsigned count = count_bits(bitmap);
    const struct short_tuple *tuples =
        merge_groups(&receiver->merge, &receiver->geometry, bitmap, row + ROW_HEADER_SIZE, 4);
    receiver->tuples_forwarded += count;
    member->forwarded_since_progress += count;
    if (!leased)
      receiver->tuples_direct += count;
    else if (load_be32(row + ROW_EPOCH_AT) == EPOCH_NONE)
      receiver->tuples_uncharged += count;
    /* A row that a swap caught on its way says nothing about the cells. */
    if (is_current && load_be32(row + ROW_EPOCH_AT) >= frame->header.epoch)
      swap_policy_on_misses(policy, tuples, count);
    else
      not_offered += count;
  }
  int32_t offered = seq_diff(frame->header.offered, member->offered);
  if (offered <= 0)
    return;
  member->offered = frame->header.offered;
  if (!is_current)
    return;
  swap_policy_weigh(policy, (uint32_t)offered - MIN((uint32_t)offered, not_offered));
  if (swap_policy_wants_swap(policy))
    actor_wake(&receiver->party.actor);
}

static void on_segment(struct member *member, const struct frame *frame, const ask_address *from) {
  if (frame->body_size < SEGMENT_HEADER_SIZE)
    return;
  struct receiver *receiver = member->receiver;
  uint32_t seq = load_be32(frame->body), size = load_be32(frame->body + 4);
  uint64_t records = member->bypass.records;
  if (size > frame->body_size - SEGMENT_HEADER_SIZE ||
      bypass_inbox_admit(&member->bypass, seq, frame->body + SEGMENT_HEADER_SIZE, size,
                         &receiver->merge) == ARRIVAL_DROPPED)
    return;
  receiver->tuples_forwarded += member->bypass.records - records;
  member->forwarded_since_progress += member->bypass.records - records;
  receiver->tuples_bypassed += member->bypass.records - records;
  frame_builder_ack(begin_answer(member, frame, from, FRAME_SEGMENT_ACK, 0), seq);
}

void member_on_frame(struct member *member, const struct frame *frame, const ask_address *from,
                     bool leased) {
  struct receiver *receiver = member->receiver;
  /* A row that went round the switch may yet pass through it when it is resent. */
  bool went_round = leased && !(frame->header.flags & FLAG_STAMPED);
  uint8_t type = frame->header.type, scratch[MAX_ROW_SIZE];
  struct frame packed = *frame;
  MARK_IF(went_round && type != FRAME_PROBE, "receiver: frame that went round the switch");
  if (type == FRAME_PROBE)
    on_probe(member, frame, from);
  else if (went_round)
    return;
  else if (type == FRAME_SEGMENT)
    on_segment(member, frame, from);
  else if (type == FRAME_ROWS ||
           (type == FRAME_FULL_ROW && row_compact(&packed, scratch, &receiver->geometry)))
    on_rows(member, &packed, from, leased);
  if (receiver->party.failure.status)
    actor_wake(&receiver->party.actor);
}
