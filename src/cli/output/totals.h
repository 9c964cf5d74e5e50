/* The totals to print: all of a task's, or a list of copies in an order of its own. */
#ifndef ASK_CLI_OUTPUT_TOTALS_H
#define ASK_CLI_OUTPUT_TOTALS_H

#include "cli/failure.h"

#include <ask/ask.h>
#include <string.h>

/* Packed, since a sort holds one for each key. Followed by 8 readable bytes. */
struct __attribute__((packed)) total {
  int64_t value;
  uint16_t key_size;
  uint8_t key[];
};
#define TOTAL_SLACK 8

struct entry {
  uint64_t prefix; /* Scratch space of the sort. */
  struct total *total;
};

struct totals {
  ask_task *task;
  uint64_t count;
  struct entry *entries; /* If not NULL, these stand in for the task. */
  void **allocations;    /* What the entries point into. */
  size_t allocation_count;
  uint64_t memory_limit;
  _Atomic uint64_t memory; /* The task's, and the copies'. */
};

/* Counts copies against the receiver's memory limit. */
bool totals_charge(struct totals *totals, int64_t bytes, const char *option,
                   struct failure *failure);

/* Threads share the totals in blocks of this many. */
#define TOTALS_BLOCK 8192

static inline uint64_t totals_block_count(const struct totals *totals) {
  return (totals->count + TOTALS_BLOCK - 1) / TOTALS_BLOCK;
}

typedef bool total_visitor(void *user, const uint8_t *key, size_t key_size, int64_t value);

/* Visits one block in order. If the visitor ends it by returning false, the visitor sets the
 * failure. Inline, so that the visitor is inlined too. */
static inline __attribute__((always_inline)) bool totals_visit(const struct totals *totals,
                                                               uint64_t block, total_visitor *visit,
                                                               void *user,
                                                               struct failure *failure) {
  enum { PREFETCH_AHEAD = 16 };
  uint64_t first = block * TOTALS_BLOCK;
  uint64_t count = totals->count - first < TOTALS_BLOCK ? totals->count - first : TOTALS_BLOCK;
  bool going = true;
  if (totals->entries) {
    const struct entry *entries = totals->entries + first;
    for (uint64_t i = 0; going && i < count; i++) {
      if (i + PREFETCH_AHEAD < count)
        __builtin_prefetch(entries[i + PREFETCH_AHEAD].total);
      const struct total *total = entries[i].total;
      going = visit(user, total->key, total->key_size, total->value);
    }
    return going;
  }

  ask_cursor *cursor = NULL;
  ask_batch batch = {.size = sizeof batch};
  int64_t got = ask_cursor_open(&cursor, totals->task, first, count);
  while (going && got >= 0 && (got = ask_cursor_next(cursor, &batch)) > 0)
    for (int64_t i = 0; going && i < got; i++)
      going = visit(user, (const uint8_t *)batch.keys + batch.offsets[i],
                    batch.offsets[i + 1] - batch.offsets[i], batch.values[i]);
  if (cursor)
    ask_cursor_close(cursor);
  if (got < 0)
    return FAIL(failure, "cannot read the result: %s", ask_status_name((int)got));
  return going;
}

/* Works on one block, with scratch memory that belongs to the thread and starts as zeros. */
typedef bool block_work(void *shared, uint64_t block, void *scratch, struct failure *failure);

/* Hands out the blocks in order, and no more after a failure. Of several, it keeps the first. */
bool totals_share(const struct totals *totals, unsigned threads, block_work *work, void *shared,
                  size_t scratch_size, struct failure *failure);

/* Fills the entries with copies of all the task's totals. */
bool totals_copy(struct totals *totals, unsigned threads, struct failure *failure);
void totals_free(struct totals *totals);

static inline int compare_keys(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size) {
  int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
  return order ? order : (a_size > b_size) - (a_size < b_size);
}

#endif
