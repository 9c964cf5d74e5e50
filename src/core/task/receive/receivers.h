/* The role of a node that receives: it finds the receiver that a sender means. */
#ifndef ASK_TASK_RECEIVE_RECEIVERS_H
#define ASK_TASK_RECEIVE_RECEIVERS_H

#include "core/task/receive/receiver.h"

struct receivers {
  struct role role;
  struct node *node;
  struct streams streams;
  struct receiver *all;
};

void receivers_init(struct receivers *self, struct node *node);
/* NULL, with the reason in `failure`, if it cannot open. */
struct receiver *receivers_open(struct receivers *self, const struct receiver_config *config,
                                struct failure *failure);

#endif
