/* Elements in a form in which their reduction cannot overflow, for a call that is done again. */
#ifndef ASK_GROUP_RANK_CALLS_WIDE_H
#define ASK_GROUP_RANK_CALLS_WIDE_H

#include "core/group/rank/calls/call.h"

/* Makes `wide` an ordinary call, in place, on the inputs of the range. A sparse call is done again
 * as a whole. Its `out` is the caller's to free. Fails only without memory. */
bool wide_call_init(struct call *wide, const struct call *call, struct doubted_range range);
/* Gives the call its doubted results from the whole `wide`, or fails on an overflow. Returns
 * whether some value accounts for the doubts, so that the switch need not be at fault. */
bool wide_call_finish(struct call *wide, struct call *call, struct failure *failure);

#endif
