/* Merges a sender's hottest short keys before they are packed. It is a cache, two entries to a
 * line, in which a new key evicts the less used one. While it is under half full, a key first tries
 * the other line of its pair, so that keys that all fit are sent about once. */
#ifndef ASK_AGG_COMBINER_H
#define ASK_AGG_COMBINER_H

#include "core/base/pages.h"
#include "core/wire/key.h"

#include <ask/ask.h>

/* The most keys that combiner_add() takes, and how far past them it reads hashes. */
enum { COMBINER_BATCH = 1024, COMBINER_LOOKAHEAD = 128 };

struct combiner {
  ask_op op;
  struct pages buckets;
  size_t bucket_count;
  unsigned shift;
  size_t occupied;
  size_t flushed;       /* Buckets that combiner_flush() has read. */
  struct pages resized; /* While it grows. */
  size_t resized_count, moved;
};

/* `size` is a power of two, larger than before. Fails only without memory. */
bool combiner_begin_resize(struct combiner *combiner, size_t size);
/* Moves some of the entries. Returns true if none was left, as an add or a flush requires. */
bool combiner_resize_some(struct combiner *combiner);
void combiner_free(struct combiner *combiner);
size_t combiner_size(const struct combiner *combiner);
size_t combiner_entries(const struct combiner *combiner);

/* Skips blank keys. Writes what it passes on to `passed`, at most `count`, and returns how many. */
size_t combiner_add(struct combiner *combiner, const struct short_key *keys, const uint32_t *hashes,
                    const int64_t *values, size_t count, struct short_tuple *passed);
/* Gives the next entries, at most `capacity`, or 0 at the end. No add may follow. */
size_t combiner_flush(struct combiner *combiner, struct short_tuple *passed, size_t capacity);

#endif
