/* DPDK's ports, each with one queue in and one out. */
#ifndef ASK_DPDK_PORTS_H
#define ASK_DPDK_PORTS_H

#include "core/base/failure.h"

#include <rte_ethdev.h>

enum { BURST = 64 };

struct port {
  uint16_t id;
  char name[RTE_ETH_NAME_MAX_LEN];
  uint32_t mtu;
  int socket;             /* Keeps the kernel's interface promiscuous, or is -1. */
  bool catches_fragments; /* On that socket. */
  bool has_had_fragments, has_warned;
  uint16_t out_count;
  struct rte_mbuf *out[BURST];
};

/* Those of EAL's arguments come first. Those of interfaces follow, and can be closed again. */
struct ports {
  size_t count, device_count;
  struct rte_mempool *device_pool, *interface_pool;
  struct port at[RTE_MAX_ETHPORTS];
};

/* After a failure, the ports that they opened are closed again. */
int ports_open_devices(struct ports *ports, struct failure *failure);
int ports_open_interfaces(struct ports *ports, const char *const *names, size_t count,
                          struct failure *failure);
void ports_close_interfaces(struct ports *ports);
void ports_close(struct ports *ports);

/* Where new packets come from. */
static inline struct rte_mempool *ports_pool(const struct ports *ports) {
  return ports->interface_pool ? ports->interface_pool : ports->device_pool;
}

/* Takes the packet, which leaves at the next flush at the latest, or is lost. */
void port_send(struct port *port, struct rte_mbuf *packet);
void port_flush(struct port *port);

#endif
