/* The calls whose chunks wait for one carrier. Every rank has them in the same order, and so
 * numbers their chunks alike. */
#ifndef ASK_GROUP_RANK_LINE_H
#define ASK_GROUP_RANK_LINE_H

#include "core/base/containers.h"
#include "core/group/rank/call.h"

struct line {
  struct call *calls;
};

struct call_chunk {
  struct call *call;
  uint64_t number; /* In the call's pass. */
};

static inline void line_append(struct line *line, struct call *call) {
  DL_APPEND2(line->calls, call, in_line_prev, in_line);
}

/* A call between two passes holds up those behind it, as it does on every rank. */
static inline bool line_take(struct line *line, struct call_chunk *next) {
  struct call *call = line->calls;
  if (!call || call->pass.sent == call->pass.chunks)
    return false;
  *next = (struct call_chunk){call, call->pass.sent++};
  if (call->pass.sent == call->pass.chunks && !call_has_more_passes(call))
    DL_DELETE2(line->calls, call, in_line_prev, in_line);
  return true;
}

#endif
