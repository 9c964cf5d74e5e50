/* The feed of the hosts that stand in for a lost switch. Some rank may lack a result that others
 * have had, and overwritten their inputs with. So all first send their last chunks again. */
#ifndef ASK_GROUP_RANK_PATHS_DETOUR_H
#define ASK_GROUP_RANK_PATHS_DETOUR_H

#include "core/group/rank/paths/chunk_window.h"

struct detour {
  struct feed feed;
  const struct chunk_window *window;
  uint64_t next;
};

/* The window takes no more results. Fails if it no longer has that chunk. */
bool detour_start(struct detour *self, const struct chunk_window *window, uint64_t first_chunk);
/* Whether some result that this rank has had could now come out with other bits. */
bool detour_may_round_anew(const struct detour *self);

#endif
