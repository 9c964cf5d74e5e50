/* The elements of a call whose results cannot stand, and whose inputs are therefore kept. */
#ifndef ASK_GROUP_RANK_CALLS_DOUBTS_H
#define ASK_GROUP_RANK_CALLS_DOUBTS_H

#include "core/group/pool/chunk_digest.h"
#include "core/wire/messages/group_messages.h"

#include <stdlib.h>

struct doubts {
  struct doubted_range range; /* Empty without doubts. */
  uint8_t *is_doubted;        /* By element. NULL where all are. */
};

static inline void doubts_add_all(struct doubts *doubts, uint64_t length) {
  doubts->range = (struct doubted_range){.end = length};
}

/* Each element at most once. Fails only without memory. */
static inline bool doubts_add(struct doubts *doubts, uint64_t length, uint64_t first,
                              size_t count) {
  struct doubted_range *range = &doubts->range;
  if (!doubts->is_doubted && !(doubts->is_doubted = calloc(length, 1)))
    return false;
  memset(doubts->is_doubted + first, true, count);
  *range = (struct doubted_range){range->end ? MIN(range->first, first) : first,
                                  MAX(range->end, first + count), range->hash + digest_hash(first)};
  return true;
}

static inline bool doubts_have(const struct doubts *doubts, uint64_t element) {
  return !doubts->is_doubted || doubts->is_doubted[element];
}

static inline void doubts_free(struct doubts *doubts) {
  free(doubts->is_doubted);
}

#endif
