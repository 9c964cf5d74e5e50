/* How a rank writes large chunks for its neighbours. Between cores that share a cache, ordinary
 * stores are fastest. Between others, stores that go straight to memory take a third less time. A
 * virtual machine hides which it is, and its cores move, so the rank times both now and then. */
#ifndef ASK_GROUP_RANK_PATHS_HANDOVER_H
#define ASK_GROUP_RANK_PATHS_HANDOVER_H

#include "core/base/base.h"

struct handover {
  bool keeps_in_cache;
  uint64_t trials, call, began_at;
  uint64_t times[2]; /* Of the latest trial, by `keeps_in_cache`. */
};

/* Before each chunk. `call` tells one from the next. */
void handover_note_chunk(struct handover *self, uint64_t number, uint64_t call, uint64_t now);
/* `to` is aligned as a cache line. */
void handover_copy(const struct handover *self, uint8_t *to, const uint8_t *from, size_t size);

#endif
