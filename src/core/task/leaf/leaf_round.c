#include "core/task/leaf/leaf_round.h"

#include "core/agg/table.h"

/* By the birthday bound, keys that repeat less than this are drawn from more than a leaf holds. */
enum { TUPLES_TO_JUDGE = 1 << 17, TUPLES_A_REPEAT = 1000 };
enum { KEYS_A_STEP = 1024 };

struct counted_span {
  struct span span; /* Its rank and attempt are the key. */
  uint64_t tuples;
  struct block *checkpoint;
  UT_hash_handle hh;
};

struct leaf_round *leaf_round_new(struct node *node, const struct message_feed *terms,
                                  size_t queue_limit) {
  struct hash_seed seed = {node->host->random(node->user), node->host->random(node->user)};
  struct leaf_round *self = calloc(1, sizeof *self);
  struct store_config store = {terms->schema,
                               terms->shards,
                               UINT64_MAX,
                               queue_limit,
                               seed,
                               node->workers,
                               .hash_longs = node->hash_longs};
  if (!self || !(self->store = store_open(&store))) {
    free(self);
    return NULL;
  }
  self->began_at = node->now;
  self->due_at = NEVER;
  scatter_init(&self->records,
               (struct scatter_terms){&terms->schema, terms->partition, terms->shards,
                                      scatter_block_size(terms->shards)},
               &self->blocks);
  return self;
}

void leaf_round_free(struct leaf_round *self) {
  if (!self)
    return;
  struct counted_span *each = self->spans;
  HASH_CLEAR(hh, self->spans);
  for (struct counted_span *following; each; each = following) {
    following = each->hh.next;
    free(each->checkpoint);
    free(each);
  }
  store_abandon(self->store);
  store_release(self->store);
  scatter_free(&self->records);
  block_queue_free(&self->blocks);
  free(self);
}

static int add_span(struct leaf_round *self, const struct span *span, struct fed_round *round,
                    struct failure *failure) {
  enum { KEY_SIZE = offsetof(struct span, first) };
  struct counted_span *known;
  HASH_FIND(hh, self->spans, span, KEY_SIZE, known);
  if (!known && (known = malloc(sizeof *known))) {
    *known = (struct counted_span){.span = {span->rank, span->attempt, span->first, span->first}};
    HASH_ADD(hh, self->spans, span, KEY_SIZE, known);
  }
  if (!known || !HASH_ADDED(known)) {
    free(known);
    return fail_no_memory(failure);
  }
  if (known->span.end != span->first)
    return fail(failure, ASK_ERROR_CORRUPT, "blocks of sender %u came out of turn", span->rank);
  known->span.end = span->end;
  known->tuples += round->blocks.tuples;
  if (span_is_of_member(span)) {
    MARK_IF(known->checkpoint, "leaf: a round has several segments of one sender");
    free(known->checkpoint);
    known->checkpoint = block_queue_pop(&round->checkpoints);
  }
  self->most_of_one_sender = MAX(self->most_of_one_sender, known->tuples);
  return ASK_OK;
}

int leaf_round_add(struct leaf_round *self, struct fed_round *round, struct failure *failure) {
  for (size_t i = 0; i < round->span_count; i++)
    if (add_span(self, &round->spans[i], round, failure))
      return failure->status;
  self->digest += round->digest;
  self->discarded += round->discarded;
  self->tuples_sent += round->tuples_sent;
  self->tuples += round->blocks.tuples;
  self->window_ends += round->urgency == URGENCY_WINDOW;
  self->urgency = MAX(self->urgency, round->urgency);
  while (round->blocks.first)
    store_submit(self->store, block_queue_pop(&round->blocks), NO_LANE);
  return ASK_OK;
}

/* What one sender's combiner lets through never repeats, so others must have had their say. */
bool leaf_round_merges_nothing(const struct leaf_round *self, uint32_t senders) {
  struct store_counters store = store_counters(self->store);
  bool is_mixed = senders == 1 || self->tuples - self->most_of_one_sender >= TUPLES_TO_JUDGE / 2;
  return is_mixed && store.keys >= MAX(TUPLES_TO_JUDGE, self->tuples / 4 * 3) &&
         store.repeats < store.keys / TUPLES_A_REPEAT;
}

/* Returns false after the last key. */
static bool write_some(struct leaf_round *self) {
  uint64_t at = self->position;
  const struct table *table = store_table_at(self->store, &at, NULL);
  if (!table) {
    scatter_flush(&self->records);
    return false;
  }
  for (uint64_t end = MIN(at + KEYS_A_STEP, table->count); at < end; at++, self->position++) {
    scatter_add_entry(&self->records, table, at, table_fingerprint(table, at));
    if (self->blocks.first)
      end = at;
  }
  return true;
}

static void send_manifest(const struct leaf_round *self, struct uplink *uplink) {
  uint64_t discarded = store_discarded(self->store);
  struct message_manifest manifest = {.digest = self->digest - discarded,
                                      .discarded = self->discarded + discarded,
                                      .tuples_sent = self->tuples_sent,
                                      .urgency = (uint8_t)self->urgency};
  for (const struct counted_span *each = self->spans; each; each = each->hh.next) {
    if (manifest.count == SPANS_A_MESSAGE) {
      uplink_send_manifest(uplink, &manifest);
      manifest.count = 0;
    }
    manifest.spans[manifest.count++] = each->span;
    if (each->checkpoint)
      uplink_send_checkpoint(uplink, each->checkpoint);
  }
  manifest.is_whole = true;
  uplink_send_manifest(uplink, &manifest);
}

bool leaf_round_send(struct leaf_round *self, struct uplink *uplink, struct failure *failure) {
  if (!store_seal(self->store, NULL) || store_status(self->store, failure))
    return false;
  if (!self->position && store_digest(self->store) != self->digest) {
    MARK("leaf: a round's digest differs");
    fail(failure, ASK_ERROR_CORRUPT, "what it merged does not match the senders' digest");
    return false;
  }
  for (bool has_more = true; has_more || self->blocks.first;) {
    if (!self->blocks.first) {
      has_more = write_some(self);
    } else if (uplink_has_room(uplink)) {
      uplink_send_block(uplink, self->blocks.first);
      free(block_queue_pop(&self->blocks));
    } else {
      return false;
    }
    if (self->records.out_of_memory)
      return !fail_no_memory(failure);
  }
  send_manifest(self, uplink);
  return true;
}
