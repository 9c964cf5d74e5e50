/* The sending end of a feed. It goes to the first of several places that accepts it, and is never
 * made again: its owner replays, or has others replay, what was on its way. */
#ifndef ASK_TASK_LEAF_UPLINK_H
#define ASK_TASK_LEAF_UPLINK_H

#include "core/net/dial.h"

/* A leaf tells a feed that it is alive at least this often, while the feed is busy or waits. */
#define FEED_HEARTBEAT (250 * MILLISECOND)
/* A leaf that is started beside its senders may need this long to listen. */
#define GRACE_AT_OPENING SECOND

enum uplink_goal { GOAL_LEAF, GOAL_HUB, GOAL_RECEIVER, GOAL_NONE };

struct uplink {
  struct node *node;
  struct actor *owner;
  struct message_feed terms;
  const struct endpoint *leaf; /* Named by the user, or NULL. */
  enum uplink_goal last_goal;
  uint64_t grace; /* For which a leaf that refuses connections may only be starting. */

  enum uplink_goal goal;
  struct dial dial;
  struct session session;
  uint64_t dialled_at, time_to_open;
  bool is_open;
  struct message_credit credit;
  uint64_t bytes_sent;
  char backend[BACKEND_NAME_SIZE];
  struct failure detour; /* Why it has passed a place over, until its owner clears this. */
  struct failure loss;   /* Once it is over. */
};

/* Needs the fields above the blank line, and zeros in the others. */
void uplink_start(struct uplink *self);
void uplink_step(struct uplink *self);
/* Why it is not open yet. */
const char *uplink_obstacle(const struct uplink *self);
/* Accepts one that was never started. */
void uplink_stop(struct uplink *self, const struct failure *why);

/* Whether it takes another block. If not, the owner wakes when it does. */
bool uplink_has_room(struct uplink *self);
void uplink_send_block(struct uplink *self, const struct block *block);
void uplink_send_checkpoint(struct uplink *self, const struct block *checkpoint);
void uplink_send_manifest(struct uplink *self, const struct message_manifest *manifest);

#endif
