/* What follows a call's last chunk. A rank with doubts tells the coordinator, whose order to do
 * those elements again comes to all ranks at the same place among their calls. Where only the root
 * has the result, the others wait to hear that it stands. */
#ifndef ASK_GROUP_RANK_REDO_H
#define ASK_GROUP_RANK_REDO_H

#include "core/group/rank/butterfly.h"

/* For all of a rank's calls. */
struct redoing {
  struct session *session;
  struct line *to_switch;
  struct butterfly *hosts;
  struct failure *failure;

  uint64_t moved_to_hosts;
  bool distrusts_switch; /* It has miscomputed, so it gets no more calls. */
};

/* With NULL for a call that the rank has handed back. */
void redo_on_order(struct redoing *self, struct call *call, const struct message_redo *order,
                   const char *switch_name);
/* For a whole call. Returns true once, when its result stands. */
bool redo_settle(struct redoing *self, struct call *call);

/* Before the call leaves its rank. */
void redo_free(struct call *call);

#endif
