#include "core/task/leaf/intake.h"

#include "core/task/leaf/uplink.h"

#include <stdio.h>

#define LEAST_CREDIT (64 * KIB)
#define MOST_CREDIT (64 * MIB)

struct feed {
  struct intake *intake;
  struct session session;
  uint64_t number;
  uint64_t received, credit, window; /* In bytes. */
  struct fed_round *round;           /* That has begun. */
  bool is_finished, is_leaf;
  struct feed *prev, *next, *hungry_prev, *hungry_next;
};

void fed_round_free(struct fed_round *round) {
  block_queue_free(&round->blocks);
  block_queue_free(&round->checkpoints);
  free(round->spans);
  free(round);
}

static uint64_t credit_left(const struct feed *feed) {
  return feed->credit - MIN(feed->credit, feed->received);
}

static void set_hungry(struct feed *feed, bool is_hungry) {
  if (is_hungry && !feed->hungry_prev) {
    DL_APPEND2(feed->intake->hungry, feed, hungry_prev, hungry_next);
  } else if (!is_hungry && feed->hungry_prev) {
    DL_DELETE2(feed->intake->hungry, feed, hungry_prev, hungry_next);
    feed->hungry_prev = NULL;
  }
}

static void set_finished(struct feed *feed) {
  feed->intake->unfinished -= !feed->is_finished;
  feed->intake->credit_out -= credit_left(feed);
  feed->is_finished = true;
  feed->credit = MIN(feed->credit, feed->received);
  set_hungry(feed, false);
}

/* What a feed that is gone has sent cannot be replayed, so an empty round hurries it on. */
static void hurry(struct intake *self) {
  struct fed_round *round = malloc(sizeof *round);
  if (!round)
    return;
  *round = (struct fed_round){.urgency = URGENCY_LOG_FILLS};
  DL_APPEND(self->whole, round);
}

static void end_feed(struct feed *feed, const struct failure *why) {
  struct intake *self = feed->intake;
  session_end(&feed->session, why);
  set_finished(feed);
  MARK_IF(feed->round, "leaf: a feed ends within a round");
  if (feed->round) {
    self->held -= feed->round->size;
    DL_DELETE(self->partial, feed->round);
    fed_round_free(feed->round);
  }
  if (feed->received && (!self->is_final || self->unfinished))
    hurry(self);
  DL_DELETE(self->feeds, feed);
  self->feed_count--;
  self->leaves -= feed->is_leaf;
  free(feed);
}

/* Returns NULL without memory. */
static struct fed_round *grow_round(struct feed *feed, size_t size) {
  if (!feed->round && (feed->round = calloc(1, sizeof *feed->round))) {
    feed->round->feed = feed->number;
    DL_APPEND(feed->intake->partial, feed->round);
    size += sizeof *feed->round;
  }
  if (feed->round) {
    feed->round->size += size;
    feed->intake->held += size;
  }
  return feed->round;
}

static int on_block(struct feed *feed, const struct message_block *given, struct failure *why) {
  if (given->shard >= feed->intake->shards || !credit_left(feed))
    return fail(why, ASK_ERROR_CORRUPT, "a block came without credit, or for no shard");
  struct fed_round *round = grow_round(feed, given->size);
  struct block *block = round ? block_of_message(given) : NULL;
  if (!block)
    return fail_no_memory(why);
  block_queue_push(&round->blocks, block);
  feed->intake->credit_out -= MIN(given->size, credit_left(feed));
  feed->received += given->size;
  set_hungry(feed, credit_left(feed) <= feed->window / 2);
  return ASK_OK;
}

/* A sender that has joined again may be in a round twice. */
static size_t most_spans(const struct intake *self) {
  return 2 * (size_t)(self->senders ? self->senders : ASK_MAX_SENDERS);
}

static int on_checkpoint(struct feed *feed, const struct message_block *given,
                         struct failure *why) {
  struct fed_round *round = grow_round(feed, given->size);
  if (round &&
      (given->size > MOST_CHECKPOINT_SIZE || round->checkpoints.tuples >= most_spans(feed->intake)))
    return fail(why, ASK_ERROR_CORRUPT, "a round has too many checkpoints, or too long a one");
  struct block *block = round ? block_of_message(given) : NULL;
  if (!block)
    return fail_no_memory(why);
  block->tuples = 1;
  block_queue_push(&round->checkpoints, block);
  return ASK_OK;
}

static int on_manifest(struct feed *feed, const struct message_manifest *manifest,
                       struct failure *why) {
  struct intake *self = feed->intake;
  size_t size = manifest->count * sizeof(struct span);
  struct fed_round *round = grow_round(feed, size);
  if (round && round->span_count + manifest->count > most_spans(self))
    return fail(why, ASK_ERROR_CORRUPT, "a manifest names more senders than there are");
  struct span *spans =
      round ? reallocarray(round->spans, round->span_count + manifest->count + 1, sizeof *spans)
            : NULL;
  if (!spans)
    return fail_no_memory(why);
  memcpy(spans + round->span_count, manifest->spans, size);
  round->spans = spans;
  round->span_count += manifest->count;
  if (!manifest->is_whole)
    return ASK_OK;
  round->digest = manifest->digest;
  round->discarded = manifest->discarded;
  round->tuples_sent = manifest->tuples_sent;
  round->urgency = manifest->urgency;
  DL_DELETE(self->partial, round);
  DL_APPEND(self->whole, round);
  feed->round = NULL;
  if (manifest->is_last)
    set_finished(feed);
  return ASK_OK;
}

static void on_message(struct session *session, const struct message *message) {
  struct feed *feed = CONTAINER_OF(session, struct feed, session);
  struct failure why = {0};
  feed->intake->heard_at = feed->intake->node->now;
  actor_wake(feed->intake->owner);
  if (message->type == MESSAGE_END ||
      (message->type == MESSAGE_BLOCK && on_block(feed, &message->block, &why)) ||
      (message->type == MESSAGE_CHECKPOINT && on_checkpoint(feed, &message->block, &why)) ||
      (message->type == MESSAGE_MANIFEST && on_manifest(feed, &message->manifest, &why)))
    end_feed(feed, &why);
}

bool intake_add_feed(struct intake *self, struct link *link, const struct message *opening) {
  struct feed *feed = malloc(sizeof *feed);
  if (feed)
    *feed =
        (struct feed){self,
                      {.timeout = timeout_of_peer(opening->feed.timeout), .on_message = on_message},
                      .number = ++self->feeds_ever};
  if (!feed || !session_accept(&feed->session, link, opening->session)) {
    free(feed);
    return false;
  }
  DL_APPEND(self->feeds, feed);
  self->feed_count++;
  feed->is_leaf = opening->feed.leaves_below > 0;
  self->leaves += feed->is_leaf;
  self->unfinished++;
  set_hungry(feed, true);
  actor_wake(self->owner);
  return true;
}

static void send_credit(struct feed *feed, uint64_t more) {
  struct intake *self = feed->intake;
  feed->credit = MAX(feed->credit, feed->received) + more;
  struct message message = {
      .type = MESSAGE_CREDIT,
      .credit = {feed->credit, self->round_limit, .is_final = self->is_final}};
  if (!feed->received)
    snprintf(message.credit.backend, sizeof message.credit.backend, "%s", self->backend);
  self->credit_out += more;
  session_send(&feed->session, &message);
}

/* With no memory left, the oldest round still goes on, as does a feed that holds nothing, unless
 * whole rounds wait. So feeds never wait for each other in a circle. */
static uint64_t window_for(const struct feed *feed) {
  const struct intake *self = feed->intake;
  uint64_t window = MIN(MAX(self->limit / 2 / self->feed_count, LEAST_CREDIT), MOST_CREDIT);
  if (self->held + self->credit_out - credit_left(feed) + window <= self->limit)
    return window;
  MARK("leaf: credit runs short");
  if (self->whole && feed->credit)
    return 0;
  return !feed->round ? LEAST_CREDIT : feed->round == self->partial ? window : 0;
}

/* A sender takes a leaf that keeps it waiting in silence for a stopped one. */
static void beat(struct intake *self) {
  self->beat_at = self->node->now + FEED_HEARTBEAT;
  for (struct feed *feed = self->feeds; feed; feed = feed->next) {
    const struct link *link = feed->session.link;
    bool is_quiet = link->spoke_at + FEED_HEARTBEAT / 2 <= self->node->now;
    if (is_quiet && (feed->hungry_prev || link->heard_at > link->spoke_at))
      send_credit(feed, 0);
  }
}

void intake_step(struct intake *self) {
  struct feed *feed, *following;
  DL_FOREACH_SAFE2(self->hungry, feed, following, hungry_next) {
    uint64_t window = window_for(feed);
    if (window <= credit_left(feed))
      continue;
    feed->window = window;
    set_hungry(feed, false);
    send_credit(feed, window - credit_left(feed));
  }
  if (self->unfinished && actor_due(self->owner, self->beat_at, self->node->now)) {
    beat(self);
    actor_wake_by(self->owner, self->beat_at);
  }
}

void intake_make_final(struct intake *self) {
  if (self->is_final)
    return;
  self->is_final = true;
  self->heard_at = self->node->now;
  for (struct feed *feed = self->feeds; feed; feed = feed->next)
    send_credit(feed, 0);
}

void intake_close(struct intake *self, const struct failure *why) {
  struct feed *feed, *following;
  DL_FOREACH_SAFE (self->feeds, feed, following) {
    end_feed(feed, why);
  }
  for (struct fed_round *round; (round = intake_take(self));)
    fed_round_free(round);
}

struct fed_round *intake_take(struct intake *self) {
  struct fed_round *round = self->whole;
  if (round) {
    DL_DELETE(self->whole, round);
    self->held -= round->size;
  }
  return round;
}

void intake_reject(struct intake *self, const struct fed_round *round, const struct failure *why) {
  struct feed *feed;
  DL_SEARCH_SCALAR(self->feeds, feed, number, round->feed);
  if (feed)
    end_feed(feed, why);
}
