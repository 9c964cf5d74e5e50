/* Takes rows in columns to a lane. It finds each row's key in the lane's wide table, and then adds
 * the values there, a column at a time. */
#ifndef ASK_TASK_SEND_COLUMN_LANE_H
#define ASK_TASK_SEND_COLUMN_LANE_H

#include "core/columns/column.h"
#include "core/task/send/lane.h"

/* NULL without memory. With `digests_input`, it adds to the lane's digest of its input. */
struct column_lane *column_lane_new(struct lane *lane, const struct query *query,
                                    bool digests_input);
void column_lane_free(struct column_lane *self);

/* As lane_add(), for at most LANE_BATCH rows, from `first` on. */
int column_lane_add(struct column_lane *self, const struct inputs *inputs, size_t first,
                    size_t count, struct failure *failure);

#endif
