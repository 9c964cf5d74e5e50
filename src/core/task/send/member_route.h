/* The route of a sender with checkpoints. It outlives its stream and its feed, by joining again. */
#ifndef ASK_TASK_SEND_MEMBER_ROUTE_H
#define ASK_TASK_SEND_MEMBER_ROUTE_H

#include "core/task/send/route_state.h"

/* At its first welcome, and at each later one. */
void route_start_segments(struct route *route, const struct message_member *member);
void route_on_welcome_back(struct route *route, const struct message_welcome *welcome);
void route_step_segments(struct route *route);

/* With `ends_segment`, all that it has been given is before the position. */
void route_checkpoint(struct route *route, const struct checkpoint *checkpoint, bool ends_segment);
/* With the latest checkpoint. */
void route_end_segment(struct route *route);

/* For any route whose stream has ended. */
bool route_may_rejoin(const struct route *route, const struct message_end *end);
void route_plan_rejoin(struct route *route, const char *reason);

#endif
