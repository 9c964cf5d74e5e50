#include "core/group/rank/line.h"

/* A call between two passes holds up those behind it, as it does on every rank. */
static bool take(struct feed *feed, unsigned routes, uint8_t *room, struct ticket *ticket,
                 struct chunk *chunk) {
  struct line *line = CONTAINER_OF(feed, struct line, feed);
  struct call *call = line->calls;
  if (!call || call->pass.sent == call->pass.chunks || !(routes >> call->setting.route & 1) ||
      line->failure->status)
    return false;
  *ticket = (struct ticket){call, .number = call->pass.sent++};
  if (call->pass.sent == call->pass.chunks && !call_has_more_passes(call))
    CALLS_DELETE(line->calls, call);
  line->taken++;
  *chunk = call_chunk(call, ticket->number, room);
  return true;
}

static bool settle(struct feed *feed, struct ticket ticket, const struct chunk *result,
                   bool is_last_try) {
  struct line *line = CONTAINER_OF(feed, struct line, feed);
  struct call *call = ticket.call;
  if (!call_take_result(call, ticket.number, result, is_last_try, line->failure))
    return false;
  line->settled++;
  if (call->is_whole && !call->surveyed && !call->is_wide)
    CALLS_APPEND(line->whole, call);
  return true;
}

void line_init(struct line *line, struct failure *failure) {
  *line = (struct line){{take, settle}, .failure = failure};
}

void line_append(struct line *line, struct call *call) {
  if (call->is_whole)
    CALLS_APPEND(line->whole, call);
  else
    CALLS_APPEND(line->calls, call);
}
