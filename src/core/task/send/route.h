/* A sender's dealings with one receiver. It picks each block's carrier: the receiver's store if
 * that is in this node, rows through a switch, records through a leaf, or else the stream. */
#ifndef ASK_TASK_SEND_ROUTE_H
#define ASK_TASK_SEND_ROUTE_H

#include "core/agg/parts.h"
#include "core/agg/store.h"
#include "core/net/dial.h"
#include "core/task/party.h"
#include "core/task/send/leaf_sender.h"
#include "core/task/send/row_sender.h"
#include "core/task/send/segments.h"

enum sender_stage {
  STAGE_JOINING,
  STAGE_PROBING,
  STAGE_SENDING,
  STAGE_FINISHING,
  STAGE_FINISHED,
  STAGE_WHOLE,
  STAGES
};

/* What a sender tells all of its routes. */
struct route_orders {
  uint32_t rank;
  bool has_rank;       /* Of its own. */
  struct endpoint via; /* With no address, there is none. */
  char id[NAME_SIZE];
  uint64_t incarnation;
  bool is_repeat, log_fills, is_finishing;
  struct column_types types;
  uint32_t type_changes;
  struct message_finish finish; /* The fields that are the same for every receiver. */
};

/* Sums over a sender's routes, which they keep up. */
struct route_totals {
  uint32_t at_stage[STAGES];
  uint32_t paused_in_memory; /* Routes whose receiver is in this node, and has asked for a pause. */
  size_t backlog, logged;    /* Bytes that are yet to be delivered, and that await a commit. */
  struct message_verdict verdict;
};

struct route_config {
  struct party *party;
  const struct route_orders *orders;
  struct route_totals *totals;
  struct packing_terms *terms;
  uint32_t partition;
};

struct route {
  struct route_config config;
  struct actor actor;
  enum sender_stage stage;
  struct dial dial;
  struct stream stream;
  struct message_welcome welcome;
  uint64_t welcomed_at;
  bool awaits_channel;
  struct store *store; /* From the welcome until it is freed. */

  struct row_sender rows;
  struct leaf_sender leaf;
  struct block_queue replay;
  struct scatter replayed;
  struct block_queue records;
  uint32_t replays, type_changes_told;

  /* With checkpoints, all blocks go here, and the route outlives its stream. */
  struct segments *segments;
  enum { STREAM_IS_UP, STREAM_IS_OVER, STREAM_REJOINS } stream_state;
  uint64_t lost_at, warned_at, finishing_since;
  bool has_verdict;

  /* Lanes add to these without the node, for a store. */
  atomic_uint_fast64_t digest, wide_digest, tuples_sent, tuples_streamed, tuples_bypassed;
  uint64_t tuples_replayed;
  size_t backlog, logged;
  struct message_progress progress; /* The latest. */
  uint64_t progress_at;
};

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

/* For one with segments. With `ends_segment`, all that it has been given is before the position.
 */
void route_checkpoint(struct route *route, const struct checkpoint *checkpoint, bool ends_segment);

/* Takes over the block. */
void route_submit(struct route *route, struct block *block);
/* As that, for records and a route that has a store. It needs no node, so any thread may call it.
 */
void route_submit_to_store(struct route *route, struct block *block, uint32_t lane);

#endif
