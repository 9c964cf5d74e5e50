/* Carries chunks without a switch. Each climbs a tree whose members take turns to combine, and its
 * result comes down the same way. A small one goes straight to all members instead. */
#ifndef ASK_GROUP_RANK_PATHS_BUTTERFLY_H
#define ASK_GROUP_RANK_PATHS_BUTTERFLY_H

#include "core/group/pool/fold.h"
#include "core/group/rank/paths/delay_window.h"
#include "core/group/rank/paths/feed.h"
#include "core/group/rank/paths/peers.h"
#include "core/group/rank/paths/tree.h"
#include "core/wire/streamed_chunk.h"

struct butterfly {
  struct peers *peers;
  const struct tree *tree;
  const struct fold *fold;
  uint8_t number; /* Among the group's. */
  enum call_route route;
  uint32_t slots;
  struct feed *feed; /* While it is NULL, the rank only combines the others' chunks. */
  uint64_t oldest, next;

  struct chunk_flight *flights;
  struct meeting **meetings; /* By level and chunk. */
  struct turn turn;
  struct delay_window window;
};

/* These need the fields above the blank line, and may fail the peers' owner. */
void butterfly_step(struct butterfly *self);
void butterfly_take(struct butterfly *self, uint32_t from, const struct streamed_chunk *given);
/* Accepts one that is all zeros. */
void butterfly_free(struct butterfly *self);

#endif
