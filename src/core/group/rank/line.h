/* The calls of one lane whose chunks wait for their carriers. Every rank has them in the same
 * order, and so numbers their chunks alike. */
#ifndef ASK_GROUP_RANK_LINE_H
#define ASK_GROUP_RANK_LINE_H

#include "core/group/rank/paths/feed.h"

struct line {
  struct feed feed;
  struct failure *failure;
  struct call *calls;
  struct call *whole; /* Those of the rank's own calls that have all their results. */
  uint64_t taken, settled;
};

void line_init(struct line *line, struct failure *failure);
/* A call that is whole already goes among those. */
void line_append(struct line *line, struct call *call);

#endif
