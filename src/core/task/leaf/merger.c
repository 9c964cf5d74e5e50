#include "core/task/leaf/merger.h"

#include "core/switch/controller.h"
#include "core/task/party.h"

#include <stdio.h>

#define QUEUE_A_SHARD MIB
#define LINGER_FOR_WINDOW (250 * MILLISECOND)
#define LINGER_FOR_STRAGGLERS (25 * MILLISECOND)

static void wake_all(struct merger_pool *pool) {
  for (struct merger *each = pool->by_token; each; each = each->hh.next)
    actor_wake(&each->actor);
}

void merger_end(struct merger *self, const struct failure *why) {
  node_log(self->pool->node, ASK_LOG_INFO, "stopped merging for task \"%s\"%s%s",
           self->uplink.terms.task, why->status ? ": " : "", why->message);
  intake_close(&self->intake, why);
  uplink_stop(&self->uplink, why);
  leaf_round_free(self->filling);
  leaf_round_free(self->leaving);
  actor_stop(&self->actor);
  HASH_DEL(self->pool->by_token, self);
  free(self);
}

/* A quarter of its share each for the round that fills, the one that leaves, and the intake. The
 * rest is for a lower leaf's round, on its way in and once it is merged. */
static size_t quarter_share(const struct merger *self) {
  return self->pool->memory / MAX(HASH_COUNT(self->pool->by_token), 1) / 4;
}

static size_t table_limit(const struct merger *self) {
  return MIN(quarter_share(self), self->uplink.credit.round_limit);
}

static bool is_full(const struct merger *self) {
  return self->filling && store_counters(self->filling->store).memory > table_limit(self);
}

/* What comes just after all feeds have passed a window is a straggler's, and few will follow. */
static uint64_t linger_for_window(struct merger *self, uint64_t now) {
  if (self->filling->window_ends < self->intake.feed_count)
    return now < self->stragglers_until ? LINGER_FOR_STRAGGLERS : LINGER_FOR_WINDOW;
  uint64_t half_window = (uint64_t)self->uplink.terms.window * MILLISECOND / 2;
  self->stragglers_until = now + MIN(half_window, LINGER_FOR_WINDOW);
  return 0;
}

/* Other feeds may be about to ask too. A full log cannot wait long. Nor can a window, but all
 * senders pass one at about the same moment. */
static void plan_departure(struct merger *self, enum urgency urgency) {
  uint64_t now = self->pool->node->now, linger = linger_after(now - self->filling->began_at);
  if (urgency == URGENCY_LOG_FILLS)
    linger = self->intake.feed_count > 1 ? linger / 4 : 0;
  if (urgency == URGENCY_WINDOW)
    linger = linger_for_window(self, now);
  if (urgency)
    self->filling->due_at = MIN(self->filling->due_at, now + linger);
}

static void take_rounds(struct merger *self, struct failure *failure) {
  const struct message_feed *terms = &self->uplink.terms;
  while (self->intake.whole && !failure->status && !is_full(self) &&
         !(self->filling && store_is_full(self->filling->store))) {
    struct fed_round *round = intake_take(&self->intake);
    size_t queue_limit = MIN(table_limit(self) / 32, terms->shards * QUEUE_A_SHARD);
    if (!self->filling && !(self->filling = leaf_round_new(self->pool->node, terms, queue_limit)))
      fail_no_memory(failure);
    else if (!leaf_round_add(self->filling, round, failure))
      plan_departure(self, round->urgency);
    fed_round_free(round);
  }
}

/* With no feed left, nobody could replay what it holds. */
static bool has_all(const struct merger *self) {
  const struct intake *intake = &self->intake;
  return !intake->whole && (!intake->feeds || (intake->is_final && !intake->unfinished));
}

static bool is_due(struct merger *self) {
  MARK_IF(is_full(self), "leaf: its memory ends a round");
  return is_full(self) || has_all(self) ||
         leaf_round_merges_nothing(self->filling, self->uplink.terms.senders) ||
         actor_due(&self->actor, self->filling->due_at, self->pool->node->now);
}

static void count_round(struct merger *self, const struct leaf_round *round) {
  self->rounds++;
  self->tuples_sent += round->tuples_sent;
  self->tuples_passed_on += round->position;
  self->pool->tuples_sent += self->is_hub ? 0 : round->tuples_sent;
  self->pool->tuples_passed_on += self->is_hub ? 0 : round->position;
}

static void step_open(struct merger *self, struct failure *failure) {
  if (self->uplink.credit.is_final)
    intake_make_final(&self->intake);
  take_rounds(self, failure);
  if (self->filling && !self->leaving && is_due(self)) {
    self->leaving = self->filling;
    self->filling = NULL;
    actor_wake(&self->actor);
  }
  if (self->leaving && !failure->status && leaf_round_send(self->leaving, &self->uplink, failure)) {
    count_round(self, self->leaving);
    leaf_round_free(self->leaving);
    self->leaving = NULL;
    actor_wake(&self->actor);
  }
  if (!self->filling && !self->leaving && has_all(self) && !self->has_said_last) {
    self->has_said_last = true;
    uplink_send_manifest(&self->uplink,
                         &(struct message_manifest){.is_whole = true, .is_last = true});
  }
  self->intake.limit = quarter_share(self);
  self->intake.round_limit = table_limit(self) / 2;
  intake_step(&self->intake);
}

/* Feeds get no credit before the way up is open, so leaves never pass records round in a circle. */
static void run_merger(struct actor *actor) {
  struct merger *self = CONTAINER_OF(actor, struct merger, actor);
  struct uplink *uplink = &self->uplink;
  struct failure failure = {0};
  uplink_step(uplink);
  if (uplink->detour.status)
    node_log(uplink->node, ASK_LOG_WARN, "task \"%s\" goes round %s", uplink->terms.task,
             uplink->detour.message);
  uplink->detour.status = ASK_OK;
  if (uplink->loss.status)
    fail(&failure, ASK_ERROR_SWITCH, "it cannot pass records on to %s", uplink->loss.message);
  else if (*self->pool->is_retiring && uplink->terms.window &&
           !self->is_hub) /* It would never end. */
    fail(&failure, ASK_ERROR_SWITCH, SHUTTING_DOWN);
  else if (uplink->is_open)
    step_open(self, &failure);
  if (failure.status ||
      (!self->intake.feeds && !self->intake.whole && !self->filling && !self->leaving))
    merger_end(self, &failure);
}

struct merger *merger_open(struct merger_pool *pool, const struct message_feed *terms) {
  struct merger *self = malloc(sizeof *self);
  if (!self)
    return NULL;
  bool is_hub = terms->hub.id == pool->id;
  *self = (struct merger){.pool = pool,
                          .intake = {pool->node, &self->actor, terms->shards,
                                     terms->window ? 0 : terms->senders, .backend = pool->backend},
                          .uplink = {pool->node, &self->actor, *terms,
                                     is_hub ? NULL : &pool->parent, .last_goal = GOAL_RECEIVER},
                          .is_hub = is_hub,
                          .opened_at = pool->node->now};
  struct message_feed *own = &self->uplink.terms;
  own->hub = is_hub ? (struct hub){0} : own->hub;
  own->leaves_below++;
  own->timeout = timeout_of_peer(own->timeout);
  snprintf(own->backend, sizeof own->backend, "%s", pool->backend);
  HASH_ADD(hh, pool->by_token, uplink.terms.token, sizeof own->token, self);
  if (!HASH_ADDED(self)) {
    free(self);
    return NULL;
  }
  actor_start(&self->actor, &pool->node->schedule, run_merger);
  self->actor.watches_work = true;
  uplink_start(&self->uplink);
  wake_all(pool); /* Their shares have shrunk. */
  return self;
}
