/* The congestion controller: how many items may be in flight. This one is NewReno (RFC 5681), with
 * steps of `fewest`. Only recovery.c calls it, so another can take its place. */
#ifndef ASK_NET_CONGESTION_H
#define ASK_NET_CONGESTION_H

#include "core/base/base.h"

struct congestion_limits {
  uint32_t fewest, first, most;
};

struct congestion {
  struct congestion_limits limits;
  uint32_t allowed, threshold;
  uint32_t growth; /* Toward the next item, in parts of `allowed`. */
  uint32_t allowed_before_silence;
};

void congestion_init(struct congestion *self, struct congestion_limits limits);
void congestion_on_delivery(struct congestion *self, uint32_t items);
/* A loss or a mark, at most once for all that was in flight together. */
void congestion_on_event(struct congestion *self);
/* Nothing at all has come back for a whole timeout. */
void congestion_on_silence(struct congestion *self, bool is_new_event);
/* The silence is over. If an item was only late, the window goes back to what it was. */
void congestion_on_silence_end(struct congestion *self, bool was_only_late);

#endif
