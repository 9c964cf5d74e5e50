/* A radix sort from the most significant end. Each entry caches seven bytes of its key, so a key
 * is fetched from memory once for every seven bytes that it shares with others. */
#include "cli/output/sort.h"

#include "cli/system.h"

#include <endian.h>
#include <pthread.h>

enum {
  PREFIX_BYTES = 7,
  BUCKETS = 256,
  SMALL_RANGE = 32,    /* Up to here, insertion is faster. */
  SHARED_RANGE = 8192, /* From here, a range is worth handing to another thread. */
  MAX_WAITING = 512
};

/* Keys that agree in their first `depth` bytes, with prefixes that hold the bytes after those. */
struct range {
  struct entry *entries;
  size_t count;
  size_t depth;
};

struct team {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  unsigned busy;
  size_t waiting_count;
  struct range waiting[MAX_WAITING];
};

/* The last byte counts the bytes left, up to one more than fit: "a" comes before "a\0". */
static uint64_t prefix_of(const struct item *item, size_t depth) {
  size_t left = item->key_size - depth;
  uint64_t bytes;
  memcpy(&bytes, item->key + depth, sizeof bytes);
  size_t kept = left < PREFIX_BYTES ? left : PREFIX_BYTES;
  return (be64toh(bytes) & ~(UINT64_MAX >> 8 * kept)) | (kept + (left > PREFIX_BYTES));
}

static void load_prefixes(struct range range) {
  enum { PREFETCH_AHEAD = 16 };
  for (size_t i = 0; i < range.count; i++) {
    if (i + PREFETCH_AHEAD < range.count)
      __builtin_prefetch(range.entries[i + PREFETCH_AHEAD].item);
    range.entries[i].prefix = prefix_of(range.entries[i].item, range.depth);
  }
}

static bool precedes(struct entry a, struct entry b, size_t depth) {
  if (a.prefix != b.prefix)
    return a.prefix < b.prefix;
  return compare_keys(a.item->key + depth, a.item->key_size - depth, b.item->key + depth,
                      b.item->key_size - depth) < 0;
}

static void sort_by_insertion(struct range range) {
  for (size_t i = 1; i < range.count; i++) {
    struct entry moving = range.entries[i];
    size_t at = i;
    for (; at && precedes(moving, range.entries[at - 1], range.depth); at--)
      range.entries[at] = range.entries[at - 1];
    range.entries[at] = moving;
  }
}

static uint64_t differing_bits(struct range range) {
  uint64_t bits = 0;
  for (size_t i = 1; i < range.count; i++)
    bits |= range.entries[i].prefix ^ range.entries[0].prefix;
  return bits;
}

/* Groups the entries by the 8 bits at `shift`. Bucket b becomes [bounds[b], bounds[b + 1]). */
static void partition(struct range range, unsigned shift, size_t *bounds) {
  struct entry *entries = range.entries;
  size_t next[BUCKETS] = {0};
  for (size_t i = 0; i < range.count; i++)
    next[(uint8_t)(entries[i].prefix >> shift)]++;
  uint8_t open[BUCKETS];
  size_t open_count = 0;
  bounds[0] = 0;
  for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
    open[open_count] = (uint8_t)bucket;
    open_count += next[bucket] > 0;
    bounds[bucket + 1] = bounds[bucket] + next[bucket];
    next[bucket] = bounds[bucket];
  }
  /* Sweeping, rather than following each displaced entry, lets the cache misses overlap. */
  while (open_count > 1) {
    size_t still_open = 0;
    for (size_t i = 0; i < open_count; i++) {
      uint8_t bucket = open[i];
      for (size_t at = next[bucket], end = bounds[bucket + 1]; at < end; at++) {
        struct entry moving = entries[at];
        size_t home = next[(uint8_t)(moving.prefix >> shift)]++;
        entries[at] = entries[home];
        entries[home] = moving;
      }
      open[still_open] = bucket;
      still_open += next[bucket] < bounds[bucket + 1];
    }
    open_count = still_open;
  }
}

static bool hand_over(struct team *team, struct range range) {
  pthread_mutex_lock(&team->lock);
  bool has_room = team->waiting_count < MAX_WAITING;
  if (has_room) {
    team->waiting[team->waiting_count++] = range;
    pthread_cond_signal(&team->changed);
  }
  pthread_mutex_unlock(&team->lock);
  return has_room;
}

/* Goes on with the largest bucket and recurses into the rest, which bounds the stack. */
static void sort_range(struct team *team, struct range range) {
  while (range.count > SMALL_RANGE) {
    uint64_t bits = differing_bits(range);
    if (bits == 0) {
      if ((uint8_t)range.entries[0].prefix <= PREFIX_BYTES)
        return;
      range.depth += PREFIX_BYTES;
      load_prefixes(range);
      continue;
    }
    unsigned width = 64 - (unsigned)__builtin_clzll(bits);
    size_t bounds[BUCKETS + 1];
    partition(range, width > 8 ? width - 8 : 0, bounds);
    struct range largest = {0};
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
      struct range part = {range.entries + bounds[bucket], bounds[bucket + 1] - bounds[bucket],
                           range.depth};
      if (part.count > largest.count) {
        struct range smaller = largest;
        largest = part;
        part = smaller;
      }
      if (part.count > 1 && (part.count < SHARED_RANGE || !hand_over(team, part)))
        sort_range(team, part);
    }
    range = largest;
  }
  sort_by_insertion(range);
}

static void *sort_waiting_ranges(void *shared) {
  struct team *team = shared;
  pthread_mutex_lock(&team->lock);
  while (team->waiting_count || team->busy) {
    if (team->waiting_count == 0) {
      pthread_cond_wait(&team->changed, &team->lock);
      continue;
    }
    struct range range = team->waiting[--team->waiting_count];
    team->busy++;
    pthread_mutex_unlock(&team->lock);
    sort_range(team, range);
    pthread_mutex_lock(&team->lock);
    team->busy--;
  }
  pthread_cond_broadcast(&team->changed);
  pthread_mutex_unlock(&team->lock);
  return NULL;
}

void sort_entries(struct entry *entries, size_t count, unsigned threads) {
  struct team team = {.lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .waiting_count = 1,
                      .waiting = {{entries, count, 0}}};
  load_prefixes(team.waiting[0]);
  run_parallel(count < SHARED_RANGE ? 1 : threads, sort_waiting_ranges, &team);
}
