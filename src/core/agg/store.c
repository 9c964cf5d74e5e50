#include "core/agg/store.h"

#include <inttypes.h>
#include <pthread.h>

/* After these, a caller that merges for itself leaves the rest to the workers. */
enum { MOST_STEPS_HERE = 256 };

/* Whoever sets `is_busy` owns the shard, and holds a reference to the store, until it is idle. */
struct inbox {
  _Alignas(64) pthread_mutex_t lock;
  struct block_queue blocks;
  bool is_busy;

  _Alignas(64) struct work work;
  struct store *store;
  struct block *in_hand;
  bool is_sealed;
  atomic_uint_fast64_t keys, repeats;
  struct shard shard;
  struct spill *spill;
};

struct store {
  struct store_config config;
  size_t queue_charged;
  atomic_bool is_sealing, is_abandoned;
  struct total_check check;
  _Atomic(const struct shard *) failure; /* The first to have one. */

  _Alignas(64) atomic_size_t references, queued, submitted;
  atomic_uint_fast64_t tuples;
  atomic_uint sealed;
  struct memory_budget budget;
  struct inbox inboxes[];
};

struct store *store_retain(struct store *store) {
  store->references++;
  return store;
}

void store_release(struct store *store) {
  if (!store || --store->references)
    return;
  for (struct inbox *inbox = store->inboxes; inbox < store->inboxes + store->config.shards;
       inbox++) {
    block_queue_free(&inbox->blocks);
    shard_empty(&inbox->shard);
    spill_free(inbox->spill);
    pthread_mutex_destroy(&inbox->lock);
  }
  disk_close(store->config.disk);
  free(store);
}

static void notify(struct store *store) {
  store->config.workers->notify(store->config.workers);
}

static void note_failure(struct inbox *inbox) {
  const struct shard *none = NULL;
  if (inbox->shard.failure.status &&
      atomic_compare_exchange_strong(&inbox->store->failure, &none, &inbox->shard))
    notify(inbox->store);
}

static void merge_some(struct inbox *inbox) {
  struct store *store = inbox->store;
  struct block *block = inbox->in_hand;
  enum merge_result result = store->failure || store->is_abandoned ? MERGE_DONE
                             : inbox->spill ? spill_merge(inbox->spill, block)
                                            : shard_merge(&inbox->shard, block);
  if (result == MERGE_GOES_ON)
    return;
  if (result == MERGE_LACKS_ROOM)
    fail(&inbox->shard.failure, ASK_ERROR_MEMORY, "%s", OVER_THE_LIMIT);
  inbox->repeats += block->tuples + inbox->keys - shard_keys(&inbox->shard);
  inbox->keys = shard_keys(&inbox->shard);
  note_failure(inbox);
  size_t left = atomic_fetch_sub(&store->queued, block->size) - block->size;
  size_t low = store->config.queue_limit / 2;
  if (left <= low && left + block->size > low)
    notify(store);
  free(block);
  inbox->in_hand = NULL;
}

static void seal_some(struct inbox *inbox) {
  struct store *store = inbox->store;
  if (store->is_abandoned)
    shard_empty(&inbox->shard);
  else if (!store->failure && !(inbox->spill ? spill_seal(inbox->spill, &store->check)
                                             : shard_seal(&inbox->shard, &store->check)))
    return;
  if (!store->is_abandoned)
    inbox->keys = shard_keys(&inbox->shard) + (inbox->spill ? spill_keys(inbox->spill) : 0);
  inbox->is_sealed = true;
  note_failure(inbox);
  if (++store->sealed == store->config.shards)
    notify(store);
}

static bool step(struct work *work) {
  struct inbox *inbox = CONTAINER_OF(work, struct inbox, work);
  struct store *store = inbox->store;
  bool is_busy = true;
  if (!inbox->in_hand) {
    pthread_mutex_lock(&inbox->lock);
    inbox->in_hand = block_queue_pop(&inbox->blocks);
    is_busy = inbox->is_busy = inbox->in_hand || (store->is_sealing && !inbox->is_sealed);
    pthread_mutex_unlock(&inbox->lock);
  }
  if (!is_busy)
    store_release(store);
  else if (inbox->in_hand)
    merge_some(inbox);
  else
    seal_some(inbox);
  return is_busy;
}

/* The block may be NULL. A few may wait for the shard's own lane, and far too few to fill the
 * store. */
static void wake(struct inbox *inbox, struct block *block, uint32_t lane) {
  struct store *store = inbox->store;
  uint32_t shards = store->config.shards;
  bool here = lane != NO_LANE,
       may_wait = here && &store->inboxes[lane % shards] != inbox && !block->is_bypass;
  pthread_mutex_lock(&inbox->lock);
  if (block)
    block_queue_push(&inbox->blocks, block);
  bool is_left =
      inbox->is_busy || (may_wait && inbox->blocks.bytes < store->config.queue_limit / shards / 4);
  inbox->is_busy |= !is_left;
  pthread_mutex_unlock(&inbox->lock);
  if (is_left)
    return;
  store_retain(store);
  here |= store->submitted < store->config.workers->small_work;
  for (size_t steps = 0; here && steps < MOST_STEPS_HERE; steps++)
    if (!step(&inbox->work))
      return;
  store->config.workers->offer(store->config.workers, &inbox->work);
}

struct store *store_open(const struct store_config *config) {
  size_t size = sizeof(struct store) + config->shards * sizeof(struct inbox);
  struct store *store = aligned_alloc(_Alignof(struct store), size);
  if (!store) {
    disk_close(config->disk);
    return NULL;
  }
  memset(store, 0, size);
  store->config = *config;
  store->references = 1;
  store->budget.limit = config->memory_limit;

  memory_budget_raise(&store->budget, &store->queue_charged, store->config.queue_limit);
  for (struct inbox *inbox = store->inboxes; inbox < store->inboxes + config->shards; inbox++) {
    pthread_mutex_init(&inbox->lock, NULL);
    inbox->work.step = step;
    inbox->store = store;
    shard_init(&inbox->shard, &store->config.schema, config->seed, &store->budget);
    for (size_t i = 0; config->hash_longs && i < TABLE_KINDS; i++)
      inbox->shard.tables[i].hash_longs = config->hash_longs;
  }
  /* The other half is for the queues, the rounds and the connections, which cannot spill. */
  for (size_t i = 0; config->disk && i < config->shards; i++) {
    size_t share = config->memory_limit / 2 / config->shards;
    if (!(store->inboxes[i].spill = spill_new(&store->inboxes[i].shard, config->disk, share))) {
      store_release(store);
      return NULL;
    }
  }
  return store;
}

void store_submit(struct store *store, struct block *block, uint32_t lane) {
  store->tuples += block->tuples;
  store->submitted += block->size;
  store->queued += block->size;
  wake(&store->inboxes[block->shard], block, lane);
}

bool store_is_full(const struct store *store) {
  return store->queued > store->config.queue_limit;
}

struct store_counters store_counters(const struct store *store) {
  struct store_counters counters = {store->tuples, .memory = store->budget.used, store->queued};
  for (size_t i = 0; i < store->config.shards; i++) {
    counters.keys += store->inboxes[i].keys;
    counters.repeats += store->inboxes[i].repeats;
  }
  return counters;
}

static int fail_over_the_limit(const struct store *store, struct failure *failure) {
  return fail(failure, ASK_ERROR_MEMORY,
              OVER_THE_LIMIT " of %" PRIu64 " bytes with %" PRIu64 " keys; %s", store->budget.limit,
              store_counters(store).keys,
              store->config.disk ? "that is too little even to spill"
                                 : "with --spill-dir it would go on to disk");
}

int store_charge(struct store *store, size_t *charged, size_t size, struct failure *failure) {
  return memory_budget_raise(&store->budget, charged, size) ? ASK_OK
                                                            : fail_over_the_limit(store, failure);
}

int store_status(const struct store *store, struct failure *failure) {
  const struct shard *failed = store->failure;
  if (!failed)
    return ASK_OK;
  const struct failure *cause = &failed->failure;
  return strcmp(cause->message, OVER_THE_LIMIT) == 0 ? fail_over_the_limit(store, failure)
                                                     : fail_like(failure, cause);
}

const struct misfit *store_misfit(const struct store *store) {
  const struct shard *failed = store->failure;
  return failed && failed->failure.status == ASK_ERROR_OVERFLOW ? &failed->misfit : NULL;
}

bool store_seal(struct store *store, const struct total_check *check) {
  if (check && !store->is_sealing)
    store->check = *check;
  if (!atomic_exchange(&store->is_sealing, true))
    for (size_t i = 0; i < store->config.shards; i++)
      wake(&store->inboxes[i], NULL, NO_LANE);
  return store->sealed == store->config.shards;
}

void store_abandon(struct store *store) {
  store->is_abandoned = true;
  store_seal(store, NULL);
}

uint64_t store_discarded(const struct store *store) {
  uint64_t discarded = 0;
  for (size_t i = 0; i < store->config.shards; i++)
    discarded += store->inboxes[i].shard.discarded;
  return discarded;
}

uint64_t store_digest(const struct store *store) {
  uint64_t digest = store_discarded(store);
  for (size_t i = 0; i < store->config.shards; i++)
    digest += store->inboxes[i].shard.digest;
  return digest;
}

const struct table *store_table_at(const struct store *store, uint64_t *position,
                                   struct loaded_block *loaded) {
  for (const struct inbox *inbox = store->inboxes; inbox < store->inboxes + store->config.shards;
       inbox++) {
    if (*position < inbox->keys)
      return shard_keys(&inbox->shard) ? shard_table_at(&inbox->shard, position)
                                       : spill_table_at(inbox->spill, position, loaded);
    *position -= inbox->keys;
  }
  return NULL;
}
