/* A switch with a parent. It passes its ranks' messages to the coordinator there, and puts a pool
 * of its own between them and the parent's. */
#ifndef ASK_GROUP_COORDINATOR_LEAF_H
#define ASK_GROUP_COORDINATOR_LEAF_H

#include "core/group/pool/kernel.h"
#include "core/switch/controller.h"

struct leaf {
  struct role role;
  struct guests guests;
  struct controller *controller; /* NULL unless it is started. */
  struct user_kernels kernels;
  struct endpoint parent;
  uint64_t id;
  struct relay *relays;
};

/* From now on it takes the ranks that come to the controller's listener. */
void leaf_start(struct leaf *leaf, struct controller *controller, struct user_kernels kernels,
                const struct endpoint *parent);
/* Once the controller has stopped serving. Accepts one that was never started. */
void leaf_stop(struct leaf *leaf);

#endif
