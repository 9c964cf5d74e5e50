/* A rank's way to its switch's pool: by UDP while that gets through, and else over its session. */
#ifndef ASK_GROUP_RANK_PATHS_SWITCH_PATH_H
#define ASK_GROUP_RANK_PATHS_SWITCH_PATH_H

#include "core/group/rank/paths/chunk_window.h"
#include "core/group/rank/paths/replica.h"
#include "core/net/link.h"
#include "core/net/probe.h"

struct switch_path {
  struct pool_access pool; /* Its node, failure and owner are set from the start. */
  const struct session *session;
  const struct message_enter *terms;
  const char *host, *where; /* Of the switch, for warnings. */

  struct sink echoes, answers;
  struct probe probe;
  bool is_probing, is_tunnelled, is_open;
  uint64_t checked_at;
  struct replica_claim replica;
  struct chunk_window windows[LANES];
};

/* Needs the fields above the blank line. These may fail the owner. */
void switch_path_probe(struct switch_path *self, uint64_t token);
/* Returns the largest frame, once it is known, and 0 before. */
size_t switch_path_step_probe(struct switch_path *self);
void switch_path_open(struct switch_path *self, const struct message_formed *formed, bool staggers,
                      struct feed *const feeds[LANES]);
/* Says in `loss` why the switch is of no use, if that is so. */
void switch_path_step(struct switch_path *self, struct failure *loss);
bool switch_path_is_busy(const struct switch_path *self);

/* The windows keep their chunks. These two accept one that was never opened. */
void switch_path_close(struct switch_path *self);
void switch_path_free(struct switch_path *self);

#endif
