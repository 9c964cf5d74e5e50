/* The controller's half of the pools. The program adds the chunks, but can send only one packet for
 * each that it gets, so the results and the answers to queries come from here. */
#ifndef ASK_XDP_POOLS_H
#define ASK_XDP_POOLS_H

#include "backends/xdp/xdp.h"
#include "core/wire/frame_builder.h"

struct hosted_pool {
  ask_pool terms;
  uint32_t announced[XDP_LARGEST_POOL]; /* The last lap whose result went to all. */
  ask_address addresses[];
};

struct hosted_pools {
  const struct xdp_program *program;
  struct hosted_pool *at[XDP_POOLS];
  bool taken_parts[XDP_POOL_PARTS];
  struct frame_builder out;
};

void xdp_pools_offer(ask_capabilities *capabilities);
int xdp_pools_add(struct hosted_pools *pools, const ask_pool *terms);
void xdp_pools_remove(struct hosted_pools *pools, uint64_t generation);
/* A frame of a group, which the program may have seen already on an interface. */
void xdp_pools_take(struct hosted_pools *pools, const ask_frame *raw, const struct frame *frame);

#endif
