/* A switch with a parent. It passes its ranks' messages to the coordinator there, and puts a pool
 * of its own between them and the parent's. */
#ifndef ASK_GROUP_LEAF_H
#define ASK_GROUP_LEAF_H

#include "core/node.h"

struct leaf {
  struct endpoint parent;
  uint64_t id;
  struct relay *relays;
};

void leaf_on_enter(struct leaf *leaf, struct link *link, const struct message *message);
void leaf_end_groups(struct leaf *leaf, const struct failure *why);
/* By their names and runs. */
uint32_t leaf_count_groups(const struct leaf *leaf);

#endif
