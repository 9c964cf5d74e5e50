#include "core/task/send/leaf_sender.h"

#include "core/task/party.h"

#include <stdio.h>

void leaf_sender_add(struct leaf_sender *self, struct block *block) {
  if (self->stage != LEAF_ON || self->is_mute || self->has_said_last) {
    stream_send_block(self->stream, block);
    return;
  }
  self->tuples += block->tuples;
  block_queue_push(&self->unsent, block);
}

static void divert(struct leaf_sender *self, struct block_queue *blocks) {
  self->tuples -= blocks->tuples;
  while (blocks->first)
    stream_send_block(self->stream, block_queue_pop(blocks));
}

void leaf_sender_on_safe(struct leaf_sender *self, uint32_t blocks) {
  for (; self->blocks_safe != blocks && self->log.first; self->blocks_safe++)
    free(block_queue_pop(&self->log));
  self->setbacks = 0;
}

static void rest(struct leaf_sender *self) {
  self->stage = LEAF_OFF;
  self->retry_at = self->node->now + rest_after(self->setbacks++);
  actor_wake(self->owner);
}

void leaf_sender_replay(struct leaf_sender *self) {
  MARK_IF(self->log.first, "sender: replays what a leaf had");
  self->tuples_replayed += self->log.tuples;
  divert(self, &self->log);
  self->attempt++;
  self->blocks_sent = self->blocks_safe = self->blocks_asked_for = 0;
  rest(self);
}

void leaf_sender_stop(struct leaf_sender *self, const struct failure *why) {
  uplink_stop(&self->uplink, why);
  block_queue_free(&self->unsent);
  block_queue_free(&self->log);
  self->stage = LEAF_OFF;
  self->retry_at = NEVER;
}

/* The user hears once that a switch is not in use, and not at each further try. */
static void warn(struct leaf_sender *self, struct failure *why) {
  if (!why->status)
    return;
  node_log(self->node, self->has_warned ? ASK_LOG_DEBUG : ASK_LOG_WARN,
           "task \"%s\" goes on without %s", self->terms.task, why->message);
  why->status = ASK_OK;
  self->has_warned = true;
}

static void on_loss(struct leaf_sender *self) {
  warn(self, &self->uplink.loss);
  divert(self, &self->unsent);
  if (!self->blocks_sent) {
    rest(self);
    return;
  }
  self->stage = LEAF_LOST;
  stream_send(self->stream, &(struct message){.type = MESSAGE_LEAF_LOST});
}

static void begin_opening(struct leaf_sender *self) {
  self->uplink =
      (struct uplink){self->node, self->owner, self->terms,
                      self->via,  GOAL_HUB,    .grace = self->retry_at ? 0 : GRACE_AT_OPENING};
  self->stage = LEAF_OPENING;
  self->is_mute = self->has_said_last = false;
  self->blocked_since = NEVER;
  uplink_start(&self->uplink);
}

static void on_open(struct leaf_sender *self) {
  node_log(self->node, ASK_LOG_INFO, "records for %s go through the switch at %s",
           address_show(&self->terms.receiver).text, self->uplink.dial.where);
  memcpy(self->backend, self->uplink.backend, sizeof self->backend);
  self->stage = LEAF_ON;
  self->has_warned = false;
}

/* A leaf that was stopped holds up nothing until it is given up, and a mistake costs no replay. */
static void watch_for_silence(struct leaf_sender *self) {
  const struct uplink *uplink = &self->uplink;
  uint64_t now = self->node->now;
  self->blocked_since = uplink_has_room(&self->uplink) ? NEVER : MIN(self->blocked_since, now);
  self->is_mute = self->blocked_since != NEVER &&
                  actor_due(self->owner,
                            MAX(self->blocked_since, now - session_silence(&uplink->session)) +
                                MAX(3 * FEED_HEARTBEAT, 2 * uplink->time_to_open),
                            now);
  MARK_IF(self->is_mute && self->unsent.first, "sender: goes round a silent leaf");
  if (self->is_mute)
    divert(self, &self->unsent);
}

/* All that goes in one step is one round. */
static void send_round(struct leaf_sender *self, struct leaf_orders orders) {
  struct message_manifest manifest = {
      .spans = {{self->rank, self->attempt, .first = self->blocks_sent}}, .is_whole = true};
  while (self->unsent.first && !orders.is_paused && uplink_has_room(&self->uplink)) {
    struct block *block = block_queue_pop(&self->unsent);
    block_queue_push(&self->log, block);
    uplink_send_block(&self->uplink, block);
    manifest.digest += block->digest;
    manifest.tuples_sent += block->tuples;
    self->bytes_sent += block->size;
    self->blocks_sent++;
  }
  manifest.spans[0].end = self->blocks_sent;
  manifest.count = self->blocks_sent != manifest.spans[0].first;
  manifest.is_last = self->has_said_last = orders.is_finishing && !self->unsent.first;
  if (self->log.first && manifest.is_last && !orders.is_patient) {
    manifest.urgency = URGENCY_SENDER_WAITS;
  } else if (self->log.first && orders.log_fills &&
             seq_diff(self->blocks_safe, self->blocks_asked_for) >= 0) {
    MARK("sender: its log ends a leaf's round");
    manifest.urgency = URGENCY_LOG_FILLS;
    self->blocks_asked_for = self->blocks_sent;
  }
  if (manifest.count || manifest.is_last || manifest.urgency)
    uplink_send_manifest(&self->uplink, &manifest);
}

static void stop_opening(struct leaf_sender *self) {
  const struct uplink *uplink = &self->uplink;
  struct failure why = {0};
  if (self->node->now > uplink->dialled_at + GRACE_AT_OPENING)
    fail(&why, ASK_ERROR_SWITCH, "the switch at %s: %s", uplink->dial.where,
         uplink_obstacle(uplink));
  warn(self, &why);
  leaf_sender_stop(self, &(struct failure){0});
}

void leaf_sender_step(struct leaf_sender *self, struct leaf_orders orders) {
  if (self->stage == LEAF_OPENING && orders.is_finishing)
    stop_opening(self);
  if (self->stage == LEAF_OFF && !orders.is_finishing && leaf_sender_has_goal(self) &&
      actor_due(self->owner, self->retry_at, self->node->now))
    begin_opening(self);
  if (self->stage == LEAF_OFF || self->stage == LEAF_LOST)
    return;
  uplink_step(&self->uplink);
  warn(self, &self->uplink.detour);
  if (self->uplink.loss.status) {
    on_loss(self);
    return;
  }
  if (self->stage == LEAF_OPENING && self->uplink.is_open)
    on_open(self);
  if (self->stage != LEAF_ON || self->has_said_last)
    return;
  watch_for_silence(self);
  send_round(self, orders);
  watch_for_silence(self);
}
