/* A rank's calls, from their start until they are handed back. An untagged one goes into line at
 * once, and any other when the coordinator has heard that all ranks have made it. */
#ifndef ASK_GROUP_RANK_DISPATCH_H
#define ASK_GROUP_RANK_DISPATCH_H

#include "core/group/order_log.h"
#include "core/group/rank/carriers.h"
#include "core/group/rank/redo.h"

struct dispatch {
  struct node *node;
  struct actor *owner;
  struct session *session;
  struct carriers *carriers;
  struct failure *failure;
  struct redoing redoing;

  struct call *calls;          /* All that are pending. */
  struct call *fresh, *posted; /* Those that have not begun. */
  struct order_log orders;
  uint64_t started, untagged, completed, on_hosts;
  uint64_t last_in_switch; /* Of the untagged calls: the last in order to begin before a move. */
  bool has_used_switch, has_moved, is_leaving;
  bool is_adrift; /* From the loss of its switch until the order to go on without it. */
  bool has_news, was_halted;
  uint64_t report_at;
};

/* These need the fields above the blank line, and may fail the rank. All but the first need the
 * carriers to have started. */
void dispatch_add(struct dispatch *self, struct call *call);
void dispatch_begin_calls(struct dispatch *self);
/* Returns whether there were any. */
bool dispatch_hand_back(struct dispatch *self);
/* Tells the coordinator where the rank stands, if that is due. */
void dispatch_report(struct dispatch *self);
void dispatch_on_order(struct dispatch *self, const struct message_order *order);

/* Tells a new coordinator what it must know. */
void dispatch_recall(struct dispatch *self);
void dispatch_leave(struct dispatch *self);
void dispatch_stop(struct dispatch *self);

#endif
