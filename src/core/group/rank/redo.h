/* What follows a call's last chunk. A rank with doubts tells the coordinator, whose order to do
 * those elements again comes to all ranks at the same place among their agreed calls. Where only
 * the root has the result, all wait to hear that it stands. */
#ifndef ASK_GROUP_RANK_REDO_H
#define ASK_GROUP_RANK_REDO_H

#include "core/group/rank/line.h"
#include "core/group/rank/routing.h"
#include "core/net/link.h"

/* For all of a rank's calls. */
struct redoing {
  struct node *node;
  struct actor *owner;
  struct session *session;
  const struct routing *routing;
  struct failure *failure;

  bool may_ask;
  uint64_t coordinator;  /* Counts those that it has had, each of which must be asked anew. */
  bool distrusts_switch; /* It has miscomputed, so it gets no more calls. */
};

/* Puts the work in that line. With NULL for a call that the rank has handed back. */
void redo_on_order(struct redoing *self, struct call *call, const struct message_redo *order,
                   struct line *line);
/* For a whole call. Returns true once, when its result stands. */
bool redo_settle(struct redoing *self, struct call *call);
bool redo_has_left_switch(const struct call *call);

/* Before the call leaves its rank. */
void redo_free(struct call *call);

#endif
