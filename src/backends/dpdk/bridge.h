/* The process's one learning bridge between its DPDK ports, and the thread that polls them. A
 * packet meets the switches, then the hosts, and goes on unchanged if none of them takes it.
 *
 * One lock covers the ports and all that the stages touch, so each frame meets the registers whole,
 * and a lease changes only between frames. */
#ifndef ASK_DPDK_BRIDGE_H
#define ASK_DPDK_BRIDGE_H

#include "backends/dpdk/packet.h"

enum stage_kind { STAGE_SWITCH, STAGE_HOST, STAGE_KINDS };

/* Its functions are called with the lock held. */
struct stage {
  enum stage_kind kind;
  /* The bytes of a packet that it takes are valid until its next flush. */
  bool (*take)(struct stage *stage, const struct packet *packet, bool is_from_port);
  void (*flush)(struct stage *stage);
  struct stage *next;
};

/* Starts DPDK with the config's device, unless it runs already, and adds its interfaces for as long
 * as the stage stays. Fails with the config's error. */
int bridge_join(struct stage *stage, const ask_backend_config *config);
void bridge_leave(struct stage *stage);
/* Whether there are two ports or more. */
bool bridge_has_path(void);

void bridge_lock(void);
/* Sends what waits. */
void bridge_unlock(void);

/* These are called locked. A switch's frame meets only the hosts. */
void bridge_send_from_switch(const struct envelope *envelope, const ask_frame *frame);
void bridge_send_from_host(const struct envelope *envelope, const ask_frame *frame);
uint64_t bridge_time(void);

#endif
