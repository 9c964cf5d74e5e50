#include "core/task/leaf/uplink.h"

#include <stdio.h>

#define NO_WAY_UP "it finds no way to the receiver; do leaves name each other as parents?"

static struct endpoint endpoint_of_goal(const struct uplink *self) {
  if (self->goal == GOAL_LEAF)
    return self->leaf ? *self->leaf : (struct endpoint){0};
  return endpoint_at(self->goal == GOAL_HUB ? &self->terms.hub.address : &self->terms.receiver);
}

static void aim_at(struct uplink *self, enum uplink_goal goal) {
  for (self->goal = goal; self->goal <= self->last_goal; self->goal++) {
    struct endpoint endpoint = endpoint_of_goal(self);
    if (!endpoint.count)
      continue;
    dial_init(&self->dial, &endpoint);
    self->dialled_at = self->node->now;
    actor_wake(self->owner);
    return;
  }
  self->goal = GOAL_NONE;
}

static void give_up_goal(struct uplink *self, const char *reason) {
  struct failure why = {0};
  fail(&why, ASK_ERROR_SWITCH, "the %s at %s: %s",
       self->goal == GOAL_RECEIVER ? "receiver" : "switch", self->dial.where, reason);
  session_end(&self->session, &why);
  aim_at(self, self->is_open ? GOAL_NONE : self->goal + 1);
  MARK_IF(self->goal != GOAL_NONE, "leaf: a feed goes round a switch");
  fail_like(self->goal == GOAL_NONE ? &self->loss : &self->detour, &why);
  self->is_open = false;
  actor_wake(self->owner);
}

static void on_message(struct session *session, const struct message *message) {
  struct uplink *self = CONTAINER_OF(session, struct uplink, session);
  uint64_t now = self->node->now;
  actor_wake(self->owner);
  if (message->type == MESSAGE_CREDIT) {
    if (!self->is_open) {
      memcpy(self->backend, message->credit.backend, sizeof self->backend);
      self->time_to_open = now - session->opened_at;
      session->timeout = self->terms.timeout / 3;
    }
    self->is_open = true;
    self->credit = message->credit;
  } else if (message->type == MESSAGE_END) {
    bool may_go_on = self->dial.attempts < self->dial.endpoint.count ||
                     (self->goal == GOAL_LEAF && now < self->dialled_at + self->grace);
    if (self->is_open || !dial_retries(&self->dial, &message->end, now) || !may_go_on)
      give_up_goal(self, message->end.text);
  }
}

void uplink_start(struct uplink *self) {
  self->session.on_message = on_message;
  aim_at(self, GOAL_LEAF);
}

/* One that answers is waiting for its own way up, and may have to go round a silent switch. It
 * also waits like this where leaves name each other as parents. */
static uint64_t patience_of(const struct uplink *self) {
  uint64_t third = self->terms.timeout / 3;
  return session_is_answered(&self->session) || self->goal == GOAL_RECEIVER
             ? third
             : MIN(third / 3, 3 * SECOND);
}

void uplink_step(struct uplink *self) {
  if (self->is_open || self->goal == GOAL_NONE)
    return;
  if (actor_due(self->owner, self->dialled_at + patience_of(self), self->node->now) &&
      self->dial.attempts) {
    if (!session_is_answered(&self->session))
      session_doubt(&self->session);
    give_up_goal(self, uplink_obstacle(self));
    return;
  }
  struct message opening = {.type = MESSAGE_FEED, .feed = self->terms};
  opening.feed.is_for_receiver = self->goal == GOAL_RECEIVER;
  bool is_dialled = self->session.link;
  if (!dial_step(&self->dial, &self->session, self->owner, self->node, self->terms.timeout,
                 &opening))
    give_up_goal(self, "out of memory");
  else if (!is_dialled)
    session_send(&self->session, &(struct message){.type = MESSAGE_PING});
}

const char *uplink_obstacle(const struct uplink *self) {
  return session_is_answered(&self->session) ? NO_WAY_UP : self->dial.problem;
}

void uplink_stop(struct uplink *self, const struct failure *why) {
  session_end(&self->session, why);
  self->goal = GOAL_NONE;
  self->is_open = false;
}

bool uplink_has_room(struct uplink *self) {
  return self->is_open && self->bytes_sent < self->credit.bytes &&
         session_has_room(&self->session, self->owner);
}

void uplink_send_block(struct uplink *self, const struct block *block) {
  self->bytes_sent += block->size;
  session_send(&self->session,
               &(struct message){.type = MESSAGE_BLOCK, .block = message_of_block(block)});
}

void uplink_send_checkpoint(struct uplink *self, const struct block *checkpoint) {
  session_send(&self->session,
               &(struct message){MESSAGE_CHECKPOINT, .block = message_of_block(checkpoint)});
}

void uplink_send_manifest(struct uplink *self, const struct message_manifest *manifest) {
  session_send(&self->session, &(struct message){.type = MESSAGE_MANIFEST, .manifest = *manifest});
}
