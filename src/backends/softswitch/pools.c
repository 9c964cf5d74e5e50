#include "backends/softswitch/pools.h"

/* Less than this is done before another thread has woken. */
#define FEWEST_BYTES_TO_SHARE (32 * KIB)
enum { BATCH = 64 };

struct item {
  struct pool *pool;
  struct frame frame;
  ask_address from;
  struct pool_action action;
};

int pools_add(struct pools *pools, const ask_pool *terms) {
  struct pool *pool = pools->count < MOST_POOLS
                          ? pool_open(terms, pools->kernels, pools->share ? pools->threads : 1)
                          : NULL;
  if (!pool)
    return ASK_ERROR_MEMORY;
  pools->open[pools->count++] = pool;
  return ASK_OK;
}

static struct pool **find(struct pools *pools, uint64_t generation) {
  for (struct pool **pool = pools->open; generation && pool < pools->open + pools->count; pool++)
    if (pool_terms(*pool)->generation == generation ||
        pool_terms(*pool)->parent_answers == generation)
      return pool;
  return NULL;
}

void pools_remove(struct pools *pools, uint64_t generation) {
  struct pool **pool = find(pools, generation);
  pool_close(*pool);
  *pool = pools->open[--pools->count];
}

static void take(void *items, size_t index) {
  struct item *item = (struct item *)items + index;
  item->action = pool_take(item->pool, &item->frame, &item->from);
}

static void process_batch(struct pools *pools, const ask_frame *frames, size_t count,
                          struct frame_builder *out) {
  struct item items[BATCH], *end = items;
  size_t bytes = 0;
  for (const ask_frame *raw = frames; raw < frames + count; raw++) {
    struct pool **pool;
    if (!frame_parse(&end->frame, raw->data, raw->size) ||
        !(pool = find(pools, end->frame.header.generation)))
      continue;
    end->frame.header.flags |= raw->congested ? FLAG_CONGESTED : 0;
    end->from = raw->peer;
    end++->pool = *pool;
    bytes += raw->size;
  }
  bool is_shared = pools->share && bytes >= FEWEST_BYTES_TO_SHARE;
  if (is_shared)
    pools->share(pools->share_user, (size_t)(end - items), take, items);
  for (struct item *item = items; item < end; item++) {
    if (!is_shared)
      take(item, 0);
    pool_run(item->pool, item->action, out);
  }
}

void pools_process(struct pools *pools, const ask_frame *frames, size_t count,
                   struct frame_builder *out) {
  for (size_t at = 0; pools->count && at < count; at += BATCH)
    process_batch(pools, frames + at, MIN(count - at, BATCH), out);
}
