#include "core/task/receive/rounds.h"

#include "core/agg/digest.h"
#include "core/task/receive/link_use.h"
#include "core/wire/messages/tuple_list.h"

#define STOPPED_ANSWERING "it has stopped answering over UDP"

static struct round *round_at(struct rounds *self, uint32_t number) {
  return &self->both[number % 2];
}

static size_t bytes_held(const struct rounds *self) {
  return self->both[0].blocks.bytes + self->both[1].blocks.bytes +
         self->both[0].blocks_of_zeros.bytes + self->both[1].blocks_of_zeros.bytes;
}

static bool is_ending(const struct rounds *self) {
  return self->committed < self->current;
}

/* A quad can spell a key that no sender packs, which no record can hold. The digest will miss it.
 */
static void hold(struct scatter *into, const struct short_tuple *tuples, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (UNLIKELY(short_key_mark(tuples[i].key) == KEY_MARK_LONG))
      return;
  scatter_add_row_tuples(into, tuples, count);
}

/* No row has a neutral value, so such a cell is a seed that nothing came to, or a sum that cancels.
 */
static void on_cells(struct drain *drain, const struct short_tuple *cells, size_t count) {
  struct rounds *self = CONTAINER_OF(drain, struct rounds, drain);
  struct round *round = round_at(self, drain->epoch - 1);
  self->counters.cells_drained += count;
  for (size_t first = 0, end = 0; first < count; first = ++end) {
    while (end < count && cells[end].value != digest_neutral(drain->op))
      end++;
    hold(&round->tuples, cells + first, end - first);
    if (end < count && drain->op == ASK_OP_SUM)
      hold(&round->zeros, cells + end, 1);
  }
}

void rounds_open(struct rounds *self) {
  const struct message_terms *terms = &self->lease->terms;
  self->is_open = true;
  self->current = self->committed = self->senders = self->unreported = 0;
  self->began_at = self->party->node->now;
  self->ends_by = NEVER;
  self->is_pricing_swap = self->is_last = self->is_used = false;
  self->remote_cells = CELLS_ARE_IN;
  for (struct round *round = self->both; round < self->both + 2; round++) {
    *round = (struct round){0};
    scatter_init(&round->tuples, self->records, &round->blocks);
    scatter_init(&round->zeros, self->records, &round->blocks_of_zeros);
  }
  drain_init(&self->drain, self->party->node, &self->lease->probe, terms,
             op_arithmetic(self->records.schema->ops[0]), on_cells);
  swap_policy_init(&self->policy, terms->layout, terms->cells, self->seed);
}

static void empty(struct round *round) {
  scatter_free(&round->tuples);
  scatter_free(&round->zeros);
  block_queue_free(&round->blocks);
  block_queue_free(&round->blocks_of_zeros);
  round->digest = 0;
  round->has_negative = false;
}

void rounds_close(struct rounds *self) {
  if (!self->is_open)
    return;
  self->is_open = false;

  empty(&self->both[0]);
  empty(&self->both[1]);
  swap_policy_free(&self->policy);
}

void rounds_add_sender(struct rounds *self) {
  self->is_used = true;
  if (!self->senders++ && self->ends_by == NEVER)
    self->began_at = self->party->node->now;
}

bool rounds_on_sender_end(struct rounds *self, const struct message_round *end) {
  bool is_current = end->number == self->current;
  if (is_current ? !end->is_last : end->number != self->committed || !is_ending(self))
    return false;
  struct round *round = round_at(self, end->number);
  round->digest += end->digest;
  round->has_negative |= end->has_negative;
  self->unreported -= !is_current;
  self->senders -= end->is_last;
  return true;
}

void rounds_end(struct rounds *self, uint32_t round, bool lingers) {
  uint64_t now = self->party->node->now;
  uint64_t time = now + (lingers ? linger_after(now - self->began_at) : 0);
  if (round != self->current || time >= self->ends_by)
    return;
  self->ends_by = time;
  actor_wake(&self->party->actor);
}

/* Once a swap has begun, the policy watches the epoch that it leads to. */
static bool is_watched(const struct rounds *self, const struct header *frame) {
  return frame->epoch == self->drain.epoch && self->drain.stage != FRAME_SEED;
}

bool rounds_take_row(struct rounds *self, const struct header *frame, uint32_t round,
                     const struct short_tuple *tuples, size_t count) {
  uint32_t number = round & ~ROUND_PASSES_SWITCH;
  self->counters.forwarded += count;
  self->counters.passed += round & ROUND_PASSES_SWITCH ? count : 0;
  /* Of any other round it has been changed on its way, and its own round's digest will miss it. */
  if (number < self->committed || number > self->current)
    return false;
  /* So has one with a neutral value, whose key the digest could not see. */
  for (size_t i = 0; i < count; i++)
    if (UNLIKELY(tuples[i].value == digest_neutral(self->drain.op)))
      return false;
  MARK_IF(number < self->current, "receiver: row of the round that is ending");
  size_t held = round_at(self, number)->blocks.bytes;
  hold(&round_at(self, number)->tuples, tuples, count);
  if (round_at(self, number)->blocks.bytes != held)
    actor_wake(&self->party->actor);
  /* A row that a swap caught on its way says nothing about the cells. */
  bool was_offered = is_watched(self, frame) && number == frame->epoch;
  if (was_offered)
    swap_policy_on_misses(&self->policy, tuples, count);
  return was_offered;
}

void rounds_weigh(struct rounds *self, const struct header *frame, uint32_t offered) {
  if (!is_watched(self, frame))
    return;
  swap_policy_weigh(&self->policy, offered);
  if (swap_policy_wants_swap(&self->policy))
    actor_wake(&self->party->actor);
}

void rounds_count_exchange(struct rounds *self, const struct frame *frame, size_t other_size) {
  const struct node *node = self->party->node;
  self->counters.link_use += link_use_of_frame(node, frame->header.generation, frame->body_size) +
                             link_use_of_frame(node, frame->header.generation, other_size);
}

void rounds_on_reply(struct rounds *self, const struct frame *frame) {
  if (!self->is_open || drain_idle(&self->drain))
    return;
  self->counters.drain_bytes += HEADER_SIZE + frame->body_size;
  size_t request_size = self->drain.full_rows ? frame->body_size : RANGE_SIZE;
  rounds_count_exchange(self, frame, request_size);
  drain_on_reply(&self->drain, frame);
}

static void take_remote_cells(void *drain, const struct short_tuple *cells, size_t count) {
  on_cells(drain, cells, count);
}

void rounds_on_cells(struct rounds *self, const struct message *message) {
  if (!self->is_open || self->remote_cells != CELLS_ASKED_FOR)
    return;
  if (message->type == MESSAGE_STALLED) {
    lease_client_abandon(self->lease, STOPPED_ANSWERING);
    return;
  }
  self->counters.drain_bytes += message->tuples.block.size;
  self->counters.link_use += link_use_of_stream(message->tuples.block.size);
  tuple_list_read(&message->tuples.block, take_remote_cells, &self->drain);
  self->remote_cells = message->tuples.is_last ? CELLS_ARE_IN : CELLS_ASKED_FOR;
}

static bool matches_senders(const struct rounds *self, const struct round *round) {
  uint64_t digest = self->drain.discarded;
  for (const struct block *block = round->blocks.first; block; block = block->next)
    digest += block->digest;
  return digest == round->digest;
}

static void commit(struct rounds *self) {
  struct round *round = round_at(self, self->committed);
  scatter_flush(&round->tuples);
  scatter_flush(&round->zeros);
  if (round->tuples.out_of_memory || round->zeros.out_of_memory) {
    fail_no_memory(&self->party->failure);
    return;
  }
  if (!matches_senders(self, round)) {
    MARK("receiver: a round's digest differs");
    lease_client_abandon(self->lease, "what it gave does not match the senders' digest");
    return;
  }
  MARK_IF(round->has_negative && round->blocks_of_zeros.first,
          "receiver: a sum may have cancelled");
  if (round->has_negative)
    block_queue_move(&round->blocks, &round->blocks_of_zeros);
  self->counters.committed += round->blocks.tuples;
  self->counters.discarded += self->drain.discarded;
  self->keys_before_commit = store_counters(self->store).keys;
  self->is_pricing_swap = true;
  while (round->blocks.first)
    store_submit(self->store, block_queue_pop(&round->blocks), NO_LANE);
  empty(round);
  self->committed++;
  lease_client_on_success(self->lease);
}

/* A swap has wasted the cells whose keys the store had already, which shows once they are merged.
 */
static void price_swap(struct rounds *self) {
  struct store_counters store = store_counters(self->store);
  if (!self->is_pricing_swap || store.queued)
    return;
  self->is_pricing_swap = false;
  uint64_t drained = self->counters.cells_drained - self->cells_before_drain;
  swap_policy_on_drained(&self->policy,
                         drained - MIN(drained, store.keys - self->keys_before_commit));
}

static void begin_swap_if_due(struct rounds *self, bool is_last) {
  bool is_large = round_at(self, self->current)->blocks.bytes > self->hold_limit;
  bool pays = self->senders && swap_policy_wants_swap(&self->policy);
  MARK_IF(is_large, "receiver: its memory ends a round");
  if (!is_large && !pays && !actor_due(&self->party->actor, self->ends_by, self->party->node->now))
    return;
  self->counters.swaps++;
  self->cells_before_drain = self->counters.cells_drained;
  self->is_pricing_swap = false;
  self->is_last = is_last;
  const struct seed *seeds = is_last ? NULL
                             : pays  ? swap_policy_on_swap(&self->policy)
                                     : swap_policy_seeds(&self->policy);
  bool is_remote = self->drain.full_rows && !link_is_local(self->lease->session.link);
  self->remote_cells = is_remote ? CELLS_TO_ASK_FOR : CELLS_ARE_IN;
  drain_begin(&self->drain, seeds, seeds ? FRAME_SEED : FRAME_SWAP,
              is_remote ? FRAME_SWAP
              : is_last ? FRAME_READ
                        : FRAME_CLEAR);
}

static const char *fault_of_switch(struct rounds *self) {
  if (self->drain.is_malformed)
    return "it sent malformed cells";
  uint64_t patience =
      shortest_stall(self->party->config.timeout, lease_client_may_be_slow(self->lease));
  if (drain_has_stalled(&self->drain, &self->party->actor, patience)) {
    MARK("receiver: a drain stalls");
    return STOPPED_ANSWERING;
  }
  return self->current + 2 >= 1U << ROW_WIDTH_SHIFT ? "its lease has run out of epochs" : NULL;
}

void rounds_step(struct rounds *self, bool is_last) {
  struct drain *drain = &self->drain;
  size_t memory = bytes_held(self) + swap_policy_memory(&self->policy);
  if (store_charge(self->store, &self->charged, memory, &self->party->failure))
    return;
  if (drain_idle(drain) && self->remote_cells == CELLS_TO_ASK_FOR) {
    self->remote_cells = CELLS_ASKED_FOR;
    lease_client_ask_cells(self->lease, drain->epoch - 1, self->is_last);
  }
  if (is_ending(self) && !rounds_are_draining(self) && !drain->is_malformed && !self->unreported)
    commit(self);
  if (self->lease->stage != LEASE_HELD)
    return;
  price_swap(self);
  bool is_at_rest = !is_ending(self) && drain->epoch == self->current && !rounds_are_draining(self);
  bool is_vacating = self->lease->is_recalled && !self->senders;
  if (is_at_rest && is_vacating && !self->is_used) {
    lease_client_vacate(self->lease);
    return;
  }
  if (is_at_rest && is_vacating)
    rounds_end(self, self->current, false);
  if (is_at_rest && !self->is_last)
    begin_swap_if_due(self, is_last || is_vacating);
  if (drain->epoch > self->current) {
    self->current++;
    self->unreported = self->senders;
    self->is_used = self->senders;
    self->began_at = self->party->node->now;
    self->ends_by = NEVER;
    actor_wake(&self->party->actor);
  }
  lease_client_keep_path_open(self->lease);
  drain_step(drain, &self->party->actor);
  const char *fault = fault_of_switch(self);
  if (fault)
    lease_client_abandon(self->lease, fault);
}

/* A commit can leave the store much to do. What is held shrinks only once its round has ended. */
bool rounds_are_crowded(const struct rounds *self) {
  if (!self->is_open)
    return false;
  size_t waiting = (is_ending(self) ? bytes_held(self) : 0) +
                   (store_is_full(self->store) ? store_counters(self->store).queued : 0);
  return waiting > 2 * self->hold_limit;
}
