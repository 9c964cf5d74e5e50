#include "core/task/send/segments.h"

#include "core/task/party.h"

enum { BYTES_BESIDE_A_BLOCK = 256 };

static struct borrowed copy_to(uint8_t *room, struct borrowed position) {
  return (struct borrowed){position.size ? memcpy(room, position.bytes, position.size) : room,
                           position.size};
}

struct segments *segments_new(struct node *node, struct actor *owner,
                              const struct message_member *member) {
  struct segments *self = calloc(1, sizeof *self);
  if (!self)
    return NULL;
  self->node = node;
  self->owner = owner;
  self->latest.claim = NO_CLAIM;
  self->latest.position = self->resumed_at = copy_to(self->first_position, member->position);
  self->leaf.goal = self->direct.goal = GOAL_NONE;
  return self;
}

static void drop(struct segments *self, struct segment *segment) {
  if (self->next == segment)
    self->next = segment->next;
  self->logged -= segment->size;
  /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow the links of the list. */
  DL_DELETE(self->log, segment);
  block_queue_free(&segment->blocks);
  free(segment->checkpoint);
  free(segment);
}

void segments_free(struct segments *self) {
  if (!self)
    return;
  while (self->log)
    drop(self, self->log);
  block_queue_free(&self->open);
  free(self);
}

void segments_add(struct segments *self, struct block *block) {
  self->latest.counts.digest += block->digest;
  self->latest.counts.tuples_sent += block->tuples;
  struct block *shrunk = realloc(block, sizeof *block + block->size + BLOCK_SLACK);
  block_queue_push(&self->open, shrunk ? shrunk : block);
}

void segments_note(struct segments *self, const struct checkpoint *checkpoint) {
  struct checkpoint *latest = &self->latest;
  struct sender_counts counts = checkpoint->counts;
  counts.digest = latest->counts.digest;
  counts.tuples_sent = latest->counts.tuples_sent;
  latest->counts = counts;
  latest->claim = checkpoint->claim;
  latest->is_stopping = checkpoint->is_stopping;
  latest->position = copy_to(self->position, checkpoint->position);
  self->has_unordered_input = checkpoint->claim.pace == ASK_PACE_UNORDERED;
}

bool segments_close(struct segments *self) {
  struct segment *segment = malloc(sizeof *segment);
  struct block *checkpoint = segment ? checkpoint_encode(&self->latest) : NULL;
  if (!checkpoint) {
    free(segment);
    return false;
  }
  if (self->log && !self->log->prev->blocks.first)
    drop(self, self->log->prev);
  if (self->log)
    /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow the links of the list. */
    checkpoint_outdate(self->log->prev->checkpoint);
  *segment = (struct segment){self->open,
                              checkpoint,
                              checkpoint->size + BYTES_BESIDE_A_BLOCK,
                              ++self->closed,
                              .digest_so_far = self->latest.counts.digest,
                              .is_last = self->latest.is_last};
  for (const struct block *block = self->open.first; block; block = block->next) {
    segment->size += block->size + BYTES_BESIDE_A_BLOCK;
    segment->digest += block->digest;
  }
  self->open = (struct block_queue){0};
  self->logged += segment->size;
  self->checkpoints++;
  DL_APPEND(self->log, segment);
  self->next = self->next ? self->next : segment;
  actor_wake(self->owner);
  return true;
}

/* Only the last can be empty. */
bool segments_hold_records(const struct segments *self) {
  return self->log && self->log->blocks.first;
}

void segments_on_safe(struct segments *self, uint32_t safe) {
  if (seq_diff(safe, self->safe) <= 0 || seq_diff(safe, self->fed) > 0)
    return;
  self->safe = safe;
  while (self->log && seq_diff(self->log->end, safe) <= 0) {
    self->digest_safe = self->log->digest_so_far;
    drop(self, self->log);
  }
  self->setbacks = self->leaf.is_open && self->fed_to_leaf ? 0 : self->setbacks;
}

void segments_start(struct segments *self, const struct message_feed *terms,
                    const struct endpoint *via, const struct message_member *member) {
  self->terms = *terms;
  self->via = via;
  self->number = member->number;
  self->fed = self->asked_for = member->counted;
  self->next = self->log;
  while (self->next && seq_diff(self->next->end, self->fed) <= 0)
    self->next = self->next->next;
  MARK_IF(self->next && self->next->blocks.first, "sender: feeds segments after a welcome");
  segments_on_safe(self, member->safe);
  self->loss.status = ASK_OK;
}

void segments_stop(struct segments *self, const struct failure *why) {
  uplink_stop(&self->leaf, why);
  uplink_stop(&self->direct, why);
  self->leaf.loss.status = self->direct.loss.status = ASK_OK;
  self->number = self->fed_to_leaf = self->fed_directly = 0;
  self->feeding = NULL;
}

static void lose(struct segments *self, const struct failure *why) {
  fail_like(&self->loss, why);
  segments_stop(self, &self->loss);
}

/* Of a way whose last segment had this number, or 0. */
static bool holds_unsafe(const struct segments *self, uint32_t last) {
  return last && seq_diff(last, self->safe) > 0;
}

/* It goes straight to the receiver only meanwhile, since a stream may run for months. */
static void step_leaf(struct segments *self) {
  struct uplink *leaf = &self->leaf;
  uint64_t now = self->node->now;
  if (leaf->goal == GOAL_NONE && !leaf->loss.status &&
      (self->via || self->terms.hub.address.kind) && actor_due(self->owner, self->retry_at, now)) {
    *leaf = (struct uplink){self->node,
                            self->owner,
                            self->terms,
                            self->via,
                            self->via ? GOAL_LEAF : GOAL_HUB,
                            .grace = self->retry_at ? 0 : GRACE_AT_OPENING};
    uplink_start(leaf);
  }
  uplink_step(leaf);
  self->has_warned &= !leaf->is_open;
  if (!leaf->loss.status)
    return;
  node_log(self->node, self->has_warned ? ASK_LOG_DEBUG : ASK_LOG_WARN,
           "task \"%s\" goes on without %s", self->terms.task, leaf->loss.message);
  self->has_warned = true;
  self->retry_at = now + rest_after(self->setbacks++);
  actor_wake_by(self->owner, self->retry_at);
  if (self->feeding == leaf || holds_unsafe(self, self->fed_to_leaf))
    lose(self, &leaf->loss);
  leaf->loss.status = ASK_OK;
}

/* The way for the next segment, or NULL if that is not open yet. */
static struct uplink *choose_way(struct segments *self) {
  struct uplink *direct = &self->direct;
  if (self->leaf.is_open) {
    MARK_IF(direct->is_open, "sender: returns to its leaf");
    /* Only the end of its feed would tell of a segment that has not counted. */
    if (!holds_unsafe(self, self->fed_directly))
      uplink_stop(direct, &(struct failure){0});
    return &self->leaf;
  }
  if (direct->goal == GOAL_NONE && (self->leaf.goal == GOAL_NONE || self->retry_at)) {
    *direct = (struct uplink){self->node, self->owner, self->terms, .last_goal = GOAL_RECEIVER};
    direct->terms.hub = (struct hub){0};
    uplink_start(direct);
  }
  return direct->is_open ? direct : NULL;
}

static void end_round(struct segments *self, struct uplink *way, const struct segment *segment) {
  uplink_send_checkpoint(way, segment->checkpoint);
  uplink_send_manifest(
      way, &(struct message_manifest){.count = 1,
                                      .spans = {{self->number, 0, self->fed, segment->end}},
                                      .is_whole = true,
                                      .digest = segment->digest,
                                      .tuples_sent = segment->blocks.tuples,
                                      .urgency = self->terms.window ? URGENCY_WINDOW
                                                 : segment->is_last ? URGENCY_SENDER_WAITS
                                                                    : URGENCY_NONE});
  self->bytes_sent += segment->blocks.bytes + segment->checkpoint->size;
  *(way == &self->leaf ? &self->fed_to_leaf : &self->fed_directly) = self->fed = segment->end;
  self->next = segment->next;
  self->feeding = NULL;
}

void segments_step(struct segments *self, bool is_paused, bool log_fills) {
  if (self->number)
    step_leaf(self);
  uplink_step(&self->direct);
  if (self->direct.loss.status)
    lose(self, &self->direct.loss);
  if (!self->number)
    return;
  struct uplink *way = self->feeding ? self->feeding : choose_way(self);
  while (way && self->next && !is_paused && uplink_has_room(way)) {
    if (!self->feeding && self->next->blocks.first) {
      self->feeding = way;
      self->next_block = self->next->blocks.first;
    }
    if (self->feeding && self->next_block) {
      uplink_send_block(way, self->next_block);
      self->next_block = self->next_block->next;
    } else {
      end_round(self, way, self->next);
    }
  }
  if (way && log_fills && !self->feeding && self->fed != self->asked_for) {
    self->asked_for = self->fed;
    uplink_send_manifest(
        way, &(struct message_manifest){.is_whole = true, .urgency = URGENCY_LOG_FILLS});
  }
}
