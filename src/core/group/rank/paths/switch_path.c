#include "core/group/rank/paths/switch_path.h"

#include "core/wire/messages/words.h"

static void on_echo(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct switch_path *self = CONTAINER_OF(sink, struct switch_path, echoes);
  if (self->is_probing && frame->header.type == FRAME_PROBE_ACK)
    probe_on_answer(&self->probe, frame, self->pool.node->now);
  actor_wake(self->pool.owner);
}

static void start_probe(struct switch_path *self) {
  struct header header = {FRAME_PROBE, .generation = self->echoes.generation, .index = INDEX_NONE};
  probe_start(&self->probe, self->pool.node, &header, &self->session->link->peer,
              self->terms->timeout);
  self->is_probing = true;
  actor_wake(self->pool.owner);
}

void switch_path_probe(struct switch_path *self, uint64_t token) {
  self->echoes = (struct sink){token, .on_frame = on_echo};
  if (!node_add_sink(self->pool.node, SINKS_OF_SENDERS, &self->echoes))
    fail_no_memory(self->pool.failure);
  start_probe(self);
}

static bool has_probed(struct switch_path *self) {
  struct pool_access *pool = &self->pool;
  self->is_probing =
      !probe_has_failed(&self->probe, pool->node, pool->owner, self->terms->timeout) &&
      !probe_step(&self->probe, pool->node, pool->owner);
  self->checked_at = pool->node->now;
  return !self->is_probing;
}

static void take_tunnel(struct switch_path *self, const char *reason) {
  node_log(self->pool.node, ASK_LOG_WARN, "%s reaches %s at %s over TCP alone, which is slower: %s",
           group_title(self->terms).text, self->host, self->where, reason);
  self->is_tunnelled = true;
  self->pool.to = link_tunnel(self->session->link);
}

size_t switch_path_step_probe(struct switch_path *self) {
  if (!has_probed(self))
    return 0;
  self->pool.round_trip = self->probe.round_trip;
  if (self->probe.frame_limit)
    return self->probe.frame_limit;
  MARK("rank: UDP is blocked");
  take_tunnel(self, "UDP does not get through");
  return self->probe.largest;
}

static void on_answer(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct switch_path *self = CONTAINER_OF(sink, struct switch_path, answers);
  struct chunk answer;
  if (self->pool.failure->status || !frame_is_of_group(frame->header.type) ||
      !chunk_parse(&answer, frame))
    return;
  actor_wake(self->pool.owner);
  if (frame->header.type == FRAME_REPLICA) {
    replica_on_answer(&self->replica, frame);
    return;
  }
  struct header header = frame->header;
  uint8_t words[WORDS_CHUNK_SIZE];
  if (pool_is_of_words(&self->pool)) {
    header.index >>= WORDS_CELL_SHIFT;
    words_turn(words, answer.data, answer.size);
    answer = (struct chunk){answer.label, words, .size = MIN(answer.size, sizeof words)};
  }
  for (size_t lane = 0; lane < LANES; lane++)
    chunk_window_on_answer(&self->windows[lane], &header, &answer);
}

void switch_path_open(struct switch_path *self, const struct message_formed *formed, bool staggers,
                      struct feed *const feeds[LANES]) {
  struct pool_access *pool = &self->pool;
  const struct pool_place *place = &formed->at_switch;
  pool->place = *place;
  pool->is_full = formed->is_full_pool;
  pool->chunk_size = formed->chunk_size;
  pool->stagger = staggers ? (place->member << 16) / MAX(place->members, 1) : 0;
  pool->longest_pause = longest_retry_pause(self->terms->timeout);
  if (pool_is_of_words(pool)) {
    if (place->device.kind == ADDRESS_LOCAL) /* It lies in the switch's own process. */
      pool->place.device = self->session->link->peer;
    pool->to = pool->place.device;
    self->replica = replica_claim_of(pool->node->now, self->terms->timeout);
  } else if (!self->is_tunnelled) {
    pool->to = self->session->link->peer;
  }
  self->answers = (struct sink){place->member_generation + place->member, .on_frame = on_answer};
  self->is_open = node_add_sink(pool->node, SINKS_OF_SENDERS, &self->answers);
  for (uint32_t lane = 0; lane < LANES; lane++) {
    self->windows[lane] =
        (struct chunk_window){pool, feeds[lane], .first_cell = lane * 2 * place->slots};
    self->is_open &= chunk_window_start(&self->windows[lane]);
  }
  if (!self->is_open)
    fail_no_memory(pool->failure);
}

bool switch_path_is_busy(const struct switch_path *self) {
  return self->is_open &&
         (self->windows[LANE_IN_ORDER].in_flight || self->windows[LANE_AGREED].in_flight);
}

/* Results also fail to come while another rank is held up, so only a probe can blame the path. A
 * device that is addressed itself has no other. */
static void watch_path(struct switch_path *self) {
  struct pool_access *pool = &self->pool;
  if (!switch_path_is_busy(self) || pool->to.kind == ADDRESS_LOCAL || pool_is_of_words(pool)) {
    self->is_probing = false;
  } else if (!self->is_probing) {
    uint64_t pause = MIN(self->terms->timeout / 8, SECOND);
    for (size_t lane = 0; lane < LANES; lane++)
      pause = MAX(pause, 4 * recovery_round_trip(&self->windows[lane].recovery));
    if (actor_due(pool->owner, MAX(pool->progress_at, self->checked_at) + pause, pool->node->now))
      start_probe(self);
  } else if (has_probed(self)) {
    actor_wake(pool->owner);
    if (self->probe.frame_limit >= CHUNK_AT + pool->chunk_size ||
        pool->progress_at > self->probe.started_at)
      return;
    MARK("rank: its path fails within a call");
    take_tunnel(self, self->probe.frame_limit ? "its large datagrams now vanish"
                                              : "UDP no longer gets through");
  }
}

void switch_path_step(struct switch_path *self, struct failure *loss) {
  struct pool_access *pool = &self->pool;
  if (!self->is_open)
    return;
  if (pool_is_of_words(pool) && self->is_tunnelled)
    fail(loss, ASK_ERROR_SWITCH, "the device at %s needs UDP", address_show(&pool->to).text);
  if (!replica_step(&self->replica, pool->node, pool->owner, &pool->place, loss))
    return;
  watch_path(self);
  for (size_t lane = 0; lane < LANES; lane++)
    chunk_window_step(&self->windows[lane]);
}

void switch_path_close(struct switch_path *self) {
  node_remove_sink(self->pool.node, SINKS_OF_SENDERS, &self->echoes);
  node_remove_sink(self->pool.node, SINKS_OF_SENDERS, &self->answers);
  self->is_open = false;
}

void switch_path_free(struct switch_path *self) {
  switch_path_close(self);
  for (size_t lane = 0; lane < LANES; lane++)
    chunk_window_free(&self->windows[lane]);
}
