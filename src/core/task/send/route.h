/* A sender's dealings with one receiver. It picks each block's carrier: the receiver's store if
 * that is in this node, rows through a switch, records through a leaf, or else the stream. */
#ifndef ASK_TASK_SEND_ROUTE_H
#define ASK_TASK_SEND_ROUTE_H

#include "core/task/send/member_route.h"

/* Whether the digest of the narrow tuples is the same in each run, whatever a combiner has done. It
 * then shows whether a rank that comes again has the same tuples. */
static inline bool digest_shows_input(const struct schema *schema) {
  return schema_only_adds(schema) && !schema_has_parts(schema);
}

void route_init(struct route *route, struct route_config config, const struct endpoint *receiver);
void route_start(struct route *route);
/* Sends `why`, unless it has stopped already. */
void route_stop(struct route *route, const struct failure *why);
/* Once it has stopped. */
void route_free(struct route *route);

/* Takes over the block. */
void route_submit(struct route *route, struct block *block);
/* As that, for records and a route that has a store. It needs no node, so any thread may call it.
 */
void route_submit_to_store(struct route *route, struct block *block, uint32_t lane);

#endif
