#include "core/task/send/row_sender.h"

#include "core/switch/patience.h"
#include "core/task/party.h"

/* The receiver must see a row now and then, or it could not place the next one after a wrap. */
enum { LANDMARK_INTERVAL = 1 << 16 };
/* It probes again after an interval with more than one resend for so many rows. */
#define LOSS_INTERVAL (500 * MILLISECOND)
enum { ROWS_A_RESEND = 8 };
enum { FIRST_REST = 2 }; /* For rest_after(). */
/* A fast stream could be over within a rest, so one also ends after so many times the tuples of the
 * try, times the square of the seconds that it is to last. */
enum { RECORDS_A_TUPLE_TRIED = 4 };
/* After this, rests start short again. On a slow link, a try that fails takes seconds. */
#define LONG_SPELL_OF_ROWS (30 * SECOND)

/* Full rows get all of their answers from the switch, so one that is overtaken is lost. */
static void on_acks(struct row_sender *self, struct frame acks) {
  if (self->relay)
    acks.header.flags &= ~FLAG_ABSORBED;
  else if (!(acks.header.flags & FLAG_ABSORBED))
    session_hear(stream_session(self->stream));
  window_on_acks(self->window, &acks, self->node->now);
}

static void on_returned_row(struct row_sender *self, struct frame frame) {
  uint8_t row[MAX_ROW_SIZE], ack[ACK_SIZE];
  if (!(frame.header.flags & FLAG_STAMPED) || !row_compact(&frame, row, &self->geometry) ||
      !window_awaits(self->window, load_be32(row + ROW_SEQ_AT)))
    return;
  self->bytes_sent += relay_add(self->relay, &frame.header, &self->geometry, row);
  store_be32(mempcpy(ack, row + ROW_SEQ_AT, 4), 1);
  on_acks(self, (struct frame){frame.header, ack, sizeof ack});
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct row_sender *self = CONTAINER_OF(sink, struct row_sender, sink);
  if (frame->header.type == FRAME_PROBE_ACK) {
    self->missed_switch |= !(frame->header.flags & FLAG_CROSSED);
    probe_on_answer(&self->probe, frame, self->node->now);
  } else if (self->window && frame->header.type == FRAME_ROWS_ACK) {
    on_acks(self, *frame);
  } else if (self->relay && frame->header.type == FRAME_FULL_ROW) {
    on_returned_row(self, *frame);
  }
  actor_wake(self->owner);
}

bool row_sender_start(struct row_sender *self, const struct message_row_terms *terms,
                      struct row_sender_setting setting) {
  self->terms = *terms;
  self->shortest_stall = setting.shortest_stall;
  self->sink = (struct sink){terms->grant.generation, .on_frame = on_frame};
  if (!node_add_sink(self->node, SINKS_OF_SENDERS, &self->sink))
    return false;
  self->stage = ROWS_PROBING;
  self->geometry = geometry_of(terms->layout);
  self->round = (struct message_round){terms->grant.generation, .number = terms->round};
  self->missed_switch = self->owes_last_round = self->has_asked_for_end = self->has_stalled =
      self->is_recalled = self->has_left = self->is_probing_again = false;
  self->timeout = setting.timeout;
  self->offered = 0;
  allowance_init(&self->allowance, terms->layout, setting.op, setting.senders);
  struct header header = {
      .type = FRAME_PROBE, .generation = terms->grant.generation, .index = terms->grant.index};
  ask_address hop =
      terms->hop.kind ? address_told_by(terms->hop, &setting.receiver) : setting.receiver;
  (terms->layout.full_rows ? probe_start_small : probe_start)(&self->probe, self->node, &header,
                                                              &hop, setting.timeout);
  return true;
}

void row_sender_stop(struct row_sender *self) {
  node_remove_sink(self->node, SINKS_OF_SENDERS, &self->sink);
  block_queue_move(self->replay, &self->log);
  window_free(self->window, self->replay);
  self->window = NULL;
  free(self->relay);
  self->relay = NULL;
  self->stage = ROWS_OFF;
  self->rounds_needed = 0;
}

/* A sender keeps 32-bit cells from overflowing by the places of its tuples. */
static bool takes_uniform_rows(ask_layout layout) {
  return layout.cell_bits == 64;
}

static bool takes_rows(const struct row_sender *self) {
  return self->stage == ROWS_ON && !self->is_recalled;
}

struct row_format row_sender_format(const struct row_sender *self) {
  ask_layout layout = self->terms.layout;
  if ((!self->holds_until && !takes_rows(self)) || self->node->now < self->rests_until)
    return (struct row_format){0};
  return (struct row_format){layout.singles, layout.pairs, layout.quads, takes_uniform_rows(layout),
                             .largest_value = allowance_largest_value(&self->allowance)};
}

/* A lane may have packed it for an earlier switch. */
void row_sender_add(struct row_sender *self, struct block *block) {
  ask_layout layout = self->terms.layout;
  if (self->holds_until) {
    block_queue_push(&self->held, block);
    return;
  }
  bool fits = takes_rows(self) && block->layout.singles == layout.singles &&
              block->layout.pairs == layout.pairs &&
              (!block->is_uniform || takes_uniform_rows(layout));
  self->tuples_tried += block->tuples;
  if (fits)
    window_append(self->window, block);
  else
    block_queue_push(self->replay, block);
}

void row_sender_pause(struct row_sender *self, bool is_paused) {
  self->is_paused = is_paused;
}

void row_sender_rest(struct row_sender *self) {
  uint64_t now = self->node->now;
  if (now < self->rests_until)
    return;
  self->rests =
      !self->rests || now - self->rests_until > LONG_SPELL_OF_ROWS ? FIRST_REST : self->rests + 1;
  self->rests_until = now + rest_after(self->rests);
  uint64_t seconds = rest_after(self->rests) / SECOND;
  self->rests_until_records =
      self->records + self->tuples_tried * RECORDS_A_TUPLE_TRIED * seconds * seconds;
  self->tuples_tried = 0;
  node_log(self->node, ASK_LOG_INFO,
           "the switch keeps none of the rows for %s, so records go for up to %g s",
           address_show(&self->stream->peer).text, seconds_of(rest_after(self->rests)));
}

void row_sender_count_records(struct row_sender *self, uint64_t records) {
  self->records = records;
  if (records > self->rests_until_records)
    self->rests_until = MIN(self->rests_until, self->node->now);
}

void row_sender_recall(struct row_sender *self) {
  if (takes_rows(self) && !self->has_left) {
    window_withdraw_unsent(self->window, &self->held);
    bool may_be_slow = switch_may_be_slow(self->terms.crossing[0], self->terms.layout);
    self->holds_until = self->node->now + task_patience(self->timeout, may_be_slow);
    self->rests_until = 0; /* More cells may keep what these did not. */
  }
  self->is_recalled = true;
}

void row_sender_release_held(struct row_sender *self) {
  MARK_IF(self->held.first && takes_rows(self), "sender: rows wait for a resized lease");
  MARK_IF(self->held.first && !takes_rows(self), "sender: rows wait in vain for a resized lease");
  self->holds_until = 0;
  while (self->held.first)
    row_sender_add(self, block_queue_pop(&self->held));
}

static void tell(struct row_sender *self, uint8_t type, struct message_round round) {
  if (self->relay && type == MESSAGE_ROUND_END)
    relay_flush(self->relay);
  stream_send(self->stream, &(struct message){.type = type, .round = round});
}

void row_sender_on_round(struct row_sender *self, const struct message *message) {
  if (self->stage == ROWS_OFF || message->round.generation != self->round.generation)
    return;
  if (message->type == MESSAGE_COMMIT) {
    while (self->log.first && self->log.first->round <= message->round.number)
      free(block_queue_pop(&self->log));
  } else if (!self->has_left) {
    self->last_round = self->round;
    self->owes_last_round = true;
    self->has_asked_for_end = false;
    self->round = (struct message_round){self->round.generation, .number = message->round.number};
    allowance_renew(&self->allowance);
  }
}

/* A block lies in one round, so it must go on even in a pause, or that round could never end. */
static struct window_item *take_new_row(struct row_sender *self, size_t room) {
  struct window *window = self->window;
  size_t left;
  uint8_t *row = window_peek(window, &left);
  size_t size = row ? row_size(&self->geometry, row, row + left) : 0;
  if (!row || size > room || (self->is_paused && !window->unsent_at))
    return NULL;
  struct block *block = window->unsent;
  if (!window->unsent_at) {
    block->round = self->round.number;
    self->rounds_needed = block->round + 1;
    self->round.digest += block->digest;
    self->round.has_negative |= block->has_negative;
  }
  struct window_item *item = window_take(window, size, self->node->now);
  bool passes = item->seq % LANDMARK_INTERVAL == LANDMARK_INTERVAL - 1;
  /* The allowance is that of the current round. */
  passes = passes || (self->allowance.per_slot && block->round != self->round.number) ||
           !allowance_charge(&self->allowance, &self->geometry, row);
  store_be32(row + ROW_SEQ_AT, item->seq);
  store_be32(row + ROW_EPOCH_AT, (load_be32(row + ROW_EPOCH_AT) & ROW_FORM_MASK) | block->round |
                                     (passes ? ROUND_PASSES_SWITCH : 0));
  MARK_IF(item->seq == 0, "sender: row seq wraps");
  self->rows_sent++;
  return item;
}

static void write_row(struct row_sender *self, struct frame_builder *builder,
                      const struct window_item *row) {
  size_t size = self->terms.layout.full_rows ? FULL_ROW_SIZE : row->size;
  uint8_t *out = frame_builder_append(builder, size);
  self->bytes_sent += size + (builder->body_size == size ? HEADER_SIZE : 0);
  if (self->terms.layout.full_rows)
    row_expand(out, row->data, &self->geometry);
  else
    memcpy(out, row->data, size);
  if (!row->resent)
    self->offered += count_bits(load_be32(row->data + ROW_BITMAP_AT));
  builder->header.offered = self->offered;
}

static struct window_item *take_row(struct row_sender *self, size_t room) {
  struct window_item *lost = window_peek_lost(self->window);
  if (!lost)
    return take_new_row(self, room);
  if (lost->size > room)
    return NULL;
  window_take_lost(self->window, self->node->now);
  self->resends++;
  return lost;
}

/* The window opens by whole frames. Returns false if there was nothing to send. */
static bool send_frame(struct row_sender *self) {
  struct frame_builder *builder = &self->node->builder;
  bool full = self->terms.layout.full_rows;
  struct header header = self->probe.header;
  header.type = full ? FRAME_FULL_ROW : FRAME_ROWS;
  frame_builder_begin(builder, &header, &self->probe.to,
                      full ? HEADER_SIZE + FULL_ROW_SIZE : self->frame_limit);
  for (const struct window_item *row;
       (row = take_row(self, builder->limit - HEADER_SIZE - builder->body_size));)
    write_row(self, builder, row);
  bool has_rows = builder->body_size;
  frame_builder_flush(builder);
  return has_rows;
}

static void send_rows(struct row_sender *self) {
  struct window *window = self->window;
  window_expire(window, self->node->now);
  /* Misses go on no faster than the receiver takes them. */
  bool takes_new_rows = !self->relay || stream_has_room(self->stream);
  while (((window->unsent && takes_new_rows) || window_peek_lost(window)) &&
         recovery_may_send(&window->recovery, window->bytes_in_flight, self->node, self->owner) &&
         send_frame(self))
    continue;
  actor_wake_by(self->owner, window_next_expiry(window));
}

static void watch_for_stall(struct row_sender *self) {
  const struct window *window = self->window;
  uint64_t patience = stall_time(recovery_round_trip(&window->recovery), self->shortest_stall);
  if (!window_awaits_ack(window) || window->timeouts_in_a_row < TIMEOUTS_BEFORE_STALL ||
      !actor_due(self->owner, window->waiting_since + patience, self->node->now))
    return;
  MARK("sender: rows stall");
  self->has_stalled = true;
  tell(self, MESSAGE_STALLED, self->round);
}

static void end_last_round(struct row_sender *self) {
  const struct window *window = self->window;
  bool has_begun = window && window->blocks.first &&
                   (window->blocks.first != window->unsent || window->unsent_at);
  if (!self->owes_last_round ||
      (has_begun && window->blocks.first->round == self->last_round.number))
    return;
  self->owes_last_round = false;
  tell(self, MESSAGE_ROUND_END, self->last_round);
}

bool row_sender_leave(struct row_sender *self) {
  if (self->stage == ROWS_OFF || self->has_left)
    return true;
  if (self->window && !window_empty(self->window))
    return false;
  end_last_round(self);
  self->has_left = self->round.is_last = true;
  tell(self, MESSAGE_ROUND_END, self->round);
  if (!self->rounds_needed)
    row_sender_stop(self);
  return true;
}

static void adopt_frame_limit(struct row_sender *self) {
  self->frame_limit = self->probe.frame_limit;
  node_log(self->node, ASK_LOG_INFO, "rows for %s go through its %s switch, in frames of %zu bytes",
           address_show(&self->stream->peer).text, self->terms.backend, self->frame_limit);
}

static void begin_loss_interval(struct row_sender *self) {
  self->looked_at = self->node->now;
  self->rows_at_look = self->rows_sent;
  self->resends_at_look = self->resends;
}

/* If the path's MTU shrinks, rows do not stall: a few at a time get through after each timeout. */
static void watch_frame_limit(struct row_sender *self) {
  if (self->is_probing_again) {
    self->is_probing_again = !probe_step(&self->probe, self->node, self->owner);
    if (!self->is_probing_again && self->probe.frame_limit != self->frame_limit)
      adopt_frame_limit(self);
  } else if (self->node->now - self->looked_at >= LOSS_INTERVAL) {
    self->is_probing_again = (self->resends - self->resends_at_look) * ROWS_A_RESEND >
                             self->rows_sent - self->rows_at_look;
    begin_loss_interval(self);
    struct probe last = self->probe;
    if (self->is_probing_again)
      probe_start(&self->probe, self->node, &last.header, &last.to, self->timeout);
  }
}

/* While nothing answers it goes on asking, since a blocked path may open. */
static bool step_probing(struct row_sender *self) {
  if (self->missed_switch) {
    MARK("sender: probe missed the switch");
    node_log(self->node, ASK_LOG_INFO, "the path to %s does not cross its switch",
             address_show(&self->stream->peer).text);
    row_sender_leave(self);
  } else if (probe_step(&self->probe, self->node, self->owner)) {
    struct window_terms terms = {
        self->terms.grant.window,  self->terms.layout.full_rows ? HEADER_SIZE + FULL_ROW_SIZE : 0,
        self->probe.frame_limit,   self->probe.round_trip,
        self->probe.longest_pause, &self->log};
    if (!(self->window = window_new(terms)) ||
        (terms.fixed_cost && !(self->relay = relay_new(self->stream))))
      return false;
    adopt_frame_limit(self);
    begin_loss_interval(self);
    self->stage = ROWS_ON;
    self->has_reached_switch = true;
  }
  return true;
}

bool row_sender_step(struct row_sender *self, bool log_fills) {
  if (self->stage == ROWS_PROBING && !step_probing(self))
    return false;
  if (self->holds_until &&
      (takes_rows(self) || actor_due(self->owner, self->holds_until, self->node->now)))
    row_sender_release_held(self);
  if (self->stage == ROWS_OFF || self->has_left)
    return true;
  actor_due(self->owner, self->rests_until, self->node->now);
  if (self->window && !window_empty(self->window) && !self->has_stalled) {
    if (!self->terms.layout.full_rows)
      watch_frame_limit(self);
    send_rows(self);
    watch_for_stall(self);
  }
  end_last_round(self);
  if (self->is_recalled)
    row_sender_leave(self);
  else if (log_fills && self->rounds_needed > self->round.number && !self->has_asked_for_end) {
    MARK("sender: its log ends a round");
    self->has_asked_for_end = true;
    tell(self, MESSAGE_LOG_FILLS, self->round);
  }
  return true;
}
