/* The role of a switch that merges records: it gives each feed to the merger for its receiver. */
#ifndef ASK_TASK_LEAF_MERGERS_H
#define ASK_TASK_LEAF_MERGERS_H

#include "core/switch/controller.h"
#include "core/task/leaf/merger.h"

struct mergers {
  struct role role;
  struct guests guests;
  struct controller *controller; /* NULL unless they are started. */
  struct merger_pool pool;
};

/* From now on it takes the feeds that come to the controller's listener. The parent may have no
 * address. */
void mergers_start(struct mergers *self, struct controller *controller,
                   const struct endpoint *parent, size_t memory);
/* Once the controller has stopped serving. Accepts those that were never started. */
void mergers_stop(struct mergers *self);

#endif
