#include "core/task/send/outflow.h"

/* The receiver must see a row now and then, or it could not place the next one after a wrap. */
enum { LANDMARK_INTERVAL = 1 << 16 };

void outflow_start(struct outflow *outflow, const struct probe *probe,
                   const struct message_welcome *welcome, bool leased, uint64_t timeout) {
  outflow->header = probe->header;
  outflow->to = probe->to;
  outflow->frame_limit = probe->frame_limit;
  outflow->geometry = geometry_of(welcome->layout);
  outflow->full_rows = leased && welcome->layout.full_rows;
  if (leased)
    allowance_init(&outflow->allowance, welcome->layout, welcome->op, welcome->senders,
                   welcome->epoch);
  const size_t item_sizes[STREAMS] = {MAX_ROW_SIZE, probe->frame_limit};
  for (size_t i = 0; i < STREAMS; i++)
    window_init(&outflow->windows[i], item_sizes[i], probe->round_trip,
                longest_retry_pause(timeout));
}

void outflow_free(struct outflow *outflow) {
  for (size_t i = 0; i < STREAMS; i++)
    window_free(&outflow->windows[i]);
}

void outflow_on_acks(struct outflow *outflow, const struct frame *frame, uint64_t now) {
  enum stream stream = frame->header.type == FRAME_ROWS_ACK ? STREAM_ROWS : STREAM_BYPASS;
  allowance_on_epoch(&outflow->allowance, frame->header.epoch);
  window_on_acks(&outflow->windows[stream], frame, now);
}

static struct window_item *take_new_row(struct outflow *outflow, uint64_t now) {
  struct window *window = &outflow->windows[STREAM_ROWS];
  size_t left;
  uint8_t *row = window_peek(window, &left);
  if (!row)
    return NULL;
  struct window_item *item =
      window_take(window, row_size(&outflow->geometry, row, row + left), now);
  bool is_landmark = item->seq % LANDMARK_INTERVAL == LANDMARK_INTERVAL - 1;
  store_be32(row + ROW_SEQ_AT, item->seq);
  store_be32(row + ROW_EPOCH_AT,
             is_landmark ? EPOCH_NONE
                         : allowance_charge(&outflow->allowance, &outflow->geometry, row));
  MARK_IF(item->seq == 0, "sender: row seq wraps");
  outflow->rows_sent++;
  return item;
}

static struct window_item *take_new_segment(struct outflow *outflow, uint64_t now) {
  struct window *window = &outflow->windows[STREAM_BYPASS];
  size_t left, room = outflow->frame_limit - HEADER_SIZE - SEGMENT_HEADER_SIZE;
  return window_peek(window, &left) ? window_take(window, MIN(left, room), now) : NULL;
}

static uint8_t *append(struct outflow *outflow, struct frame_builder *builder, size_t size) {
  uint8_t *out = frame_builder_append(builder, size);
  outflow->bytes_sent += size + (builder->body_size == size ? HEADER_SIZE : 0);
  return out;
}

static void write_row(struct outflow *outflow, struct frame_builder *builder,
                      const struct window_item *row) {
  if (outflow->full_rows)
    row_expand(append(outflow, builder, FULL_ROW_SIZE), row->data, &outflow->geometry);
  else
    memcpy(append(outflow, builder, row->size), row->data, row->size);
  if (!row->resent)
    outflow->header.offered += count_bits(load_be32(row->data + ROW_BITMAP_AT));
  builder->header.offered = outflow->header.offered;
}

static void write_segment(struct outflow *outflow, struct frame_builder *builder,
                          const struct window_item *segment) {
  size_t size = SEGMENT_HEADER_SIZE + roundup((size_t)segment->size, 4);
  uint8_t *out = append(outflow, builder, size);
  MARK_IF(segment->seq == 0, "sender: segment seq wraps");
  store32(out + size - 4, 0);
  store_be32(out, segment->seq);
  store_be32(out + 4, segment->size);
  memcpy(out + SEGMENT_HEADER_SIZE, segment->data, segment->size);
  frame_builder_flush(builder);
}

static void send_stream(struct outflow *outflow, struct node *node, enum stream stream) {
  bool of_rows = stream == STREAM_ROWS, full = of_rows && outflow->full_rows;
  outflow->header.type = full ? FRAME_FULL_ROW : of_rows ? FRAME_ROWS : FRAME_SEGMENT;
  frame_builder_begin(&node->builder, &outflow->header, &outflow->to,
                      full ? HEADER_SIZE + FULL_ROW_SIZE : outflow->frame_limit);
  for (;;) {
    struct window_item *item = window_take_lost(&outflow->windows[stream], node->now);
    outflow->resends += item != NULL;
    if (!item && !outflow->paused)
      item = of_rows ? take_new_row(outflow, node->now) : take_new_segment(outflow, node->now);
    if (!item)
      return;
    if (of_rows)
      write_row(outflow, &node->builder, item);
    else
      write_segment(outflow, &node->builder, item);
  }
}

void outflow_step(struct outflow *outflow, struct node *node, struct actor *actor) {
  for (enum stream stream = 0; stream < STREAMS; stream++) {
    struct window *window = &outflow->windows[stream];
    if (window_empty(window))
      continue;
    window_expire(window, node->now);
    send_stream(outflow, node, stream);
    actor_wake_by(actor, window_next_expiry(window));
  }
}

size_t outflow_backlog(const struct outflow *outflow) {
  return outflow->windows[STREAM_ROWS].blocks.bytes + outflow->windows[STREAM_BYPASS].blocks.bytes;
}

uint64_t outflow_tuples_pending(const struct outflow *outflow) {
  uint64_t tuples = 0;
  for (size_t i = 0; i < STREAMS; i++)
    for (const struct block *block = outflow->windows[i].blocks.first; block; block = block->next)
      tuples += block->tuples;
  return tuples;
}

uint64_t outflow_waiting_since(const struct outflow *outflow) {
  uint64_t since = NEVER;
  for (size_t i = 0; i < STREAMS; i++)
    if (window_awaits_ack(&outflow->windows[i]))
      since = MIN(since, outflow->windows[i].waiting_since);
  return since;
}
