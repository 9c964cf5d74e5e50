#include "backends/dpdk/ports.h"

#include "backends/dpdk/eal.h"
#include "backends/dpdk/fragments.h"

#include <linux/if_packet.h>
#include <net/if.h>
#include <rte_mbuf_pool_ops.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
  DESCRIPTORS = 1024,
  SPARE_BUFFERS = 1023,
  BUFFERS_A_PORT = 4096, /* What the queues of a card, or the rings of AF_XDP, may hold. */
  PACKET_RING_BYTES = 4 << 20,
  PACKET_RING_OVERHEAD = 128, /* The kernel's header in a slot, and Ethernet's. */
  LARGEST_BUFFER = 16384,
};

static bool driver_is(const struct port *port, const char *name) {
  struct rte_eth_dev_info info;
  return rte_eth_dev_info_get(port->id, &info) == 0 && strcmp(info.driver_name, name) == 0;
}

/* Returns 0, with errno set, if there is no such interface. */
static uint32_t mtu_of_interface(const char *name) {
  struct ifreq request = {0};
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
  bool is_known = fd >= 0 && ioctl(fd, SIOCGIFMTU, &request) == 0;
  if (fd >= 0)
    close(fd);
  return is_known ? (uint32_t)request.ifr_mtu : 0;
}

static uint32_t buffer_size_for(uint32_t mtu) {
  uint32_t size = rte_align32pow2(mtu + PACKET_RING_OVERHEAD);
  return MIN(MAX(size, RTE_MBUF_DEFAULT_DATAROOM), LARGEST_BUFFER);
}

/* The index of the kernel's interface that the port borrows, or 0. */
static unsigned interface_of(const struct port *port) {
  struct rte_eth_dev_info info;
  bool borrows = driver_is(port, "net_af_packet") || driver_is(port, "net_af_xdp");
  return borrows && rte_eth_dev_info_get(port->id, &info) == 0 ? info.if_index : 0;
}

static void add_port(struct ports *ports, uint16_t id) {
  struct port *port = &ports->at[ports->count++];
  *port = (struct port){.id = id, .mtu = RTE_ETHER_MTU, .socket = -1};
  if (if_indextoname(interface_of(port), port->name))
    port->mtu = mtu_of_interface(port->name);
  else
    rte_eth_dev_get_name_by_port(id, port->name);
}

/* The drivers would set the interface's flag, which outlasts a process that is killed. */
static int make_promiscuous(struct port *port) {
  struct packet_mreq request = {.mr_ifindex = (int)interface_of(port),
                                .mr_type = PACKET_MR_PROMISC};
  if (!request.mr_ifindex) {
    int result = rte_eth_promiscuous_enable(port->id);
    return result == -ENOTSUP ? 0 : result;
  }
  port->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  return port->socket < 0 || setsockopt(port->socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
                                        sizeof request)
             ? -errno
             : 0;
}

static int start_port(struct port *port, struct rte_mempool *pool, struct failure *failure) {
  uint16_t id = port->id, in = DESCRIPTORS, out = DESCRIPTORS;
  unsigned node = (unsigned)rte_eth_dev_socket_id(id);
  port->catches_fragments = driver_is(port, "net_af_packet");
  int result;
  if ((result = rte_eth_dev_configure(id, 1, 1, &(struct rte_eth_conf){0})) ||
      (result = rte_eth_dev_adjust_nb_rx_tx_desc(id, &in, &out)) ||
      (result = rte_eth_rx_queue_setup(id, 0, in, node, NULL, pool)) ||
      (result = rte_eth_tx_queue_setup(id, 0, out, node, NULL)) ||
      (result = rte_eth_dev_start(id)) || (result = make_promiscuous(port)) ||
      (port->catches_fragments && (result = fragments_catch(port->socket, interface_of(port)))))
    return eal_fail(failure, -result, "cannot start port", port->name);
  return ASK_OK;
}

/* Without a cache, since threads that are not EAL's use it too. Returns NULL with rte_errno set. */
static struct rte_mempool *make_pool(const struct ports *ports, const char *name) {
  uint32_t buffers = SPARE_BUFFERS, mtu = 0, flags = 0;
  for (const struct port *port = ports->at; port < ports->at + ports->count; port++) {
    buffers += driver_is(port, "net_af_packet") ? 0 : BUFFERS_A_PORT;
    mtu = MAX(mtu, port->mtu);
    /* That driver takes the buffers to lie side by side, and small pages would leave gaps. */
    if (driver_is(port, "net_af_xdp") && !rte_eal_has_hugepages())
      flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  }
  size_t size = sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM + buffer_size_for(mtu);
  struct rte_mempool *pool = rte_mempool_create_empty(
      name, buffers, size, 0, sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY, flags);
  if (!pool)
    return NULL;
  rte_pktmbuf_pool_init(pool, NULL);
  int result = rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL);
  if (result < 0 || (result = rte_mempool_populate_default(pool)) < 0) {
    rte_mempool_free(pool);
    rte_errno = -result;
    return NULL;
  }
  rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
  return pool;
}

static int start_ports(struct ports *ports, size_t first, struct rte_mempool **pool,
                       const char *pool_name, struct failure *failure) {
  if (!*pool)
    *pool = make_pool(ports, pool_name);
  if (!*pool)
    return eal_fail(failure, rte_errno, "cannot make packet buffers,", "which EAL's -m limits");
  for (size_t i = first; i < ports->count && !failure->status; i++)
    start_port(&ports->at[i], *pool, failure);
  return failure->status;
}

static void close_down_to(struct ports *ports, size_t count) {
  while (ports->count > count) {
    struct port *port = &ports->at[--ports->count];
    struct rte_eth_dev_info info;
    bool is_interface =
        ports->count >= ports->device_count && rte_eth_dev_info_get(port->id, &info) == 0;
    rte_eth_dev_stop(port->id);
    rte_eth_dev_close(port->id);
    if (is_interface)
      rte_dev_remove(info.device);
    if (port->socket >= 0)
      close(port->socket);
  }
}

int ports_open_devices(struct ports *ports, struct failure *failure) {
  uint16_t id;
  RTE_ETH_FOREACH_DEV(id) {
    add_port(ports, id);
  }
  ports->device_count = ports->count;
  if (ports->count && start_ports(ports, 0, &ports->device_pool, "ask_devices", failure))
    ports_close(ports);
  return failure->status;
}

static int add_interface(struct ports *ports, const char *name, struct failure *failure) {
  uint32_t mtu = strlen(name) < IFNAMSIZ ? mtu_of_interface(name) : 0;
  if (!mtu)
    return fail(failure, ASK_ERROR_BACKEND, "there is no interface \"%s\"", name);
  for (size_t i = 0; i < ports->count; i++)
    if (strcmp(ports->at[i].name, name) == 0)
      return fail(failure, ASK_ERROR_BACKEND, "interface %s is named twice", name);
  if (ports->count == RTE_MAX_ETHPORTS)
    return fail(failure, ASK_ERROR_BACKEND, "this DPDK has %d ports at most", RTE_MAX_ETHPORTS);
  int trial = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  if (trial < 0)
    return fail(failure, ASK_ERROR_BACKEND, "interface %s needs CAP_NET_RAW: %m", name);
  close(trial);

  char device[RTE_ETH_NAME_MAX_LEN], arguments[128];
  uint32_t slot = buffer_size_for(mtu);
  snprintf(device, sizeof device, "net_af_packet_ask%zu", ports->count);
  snprintf(arguments, sizeof arguments, "iface=%s,blocksz=%u,framesz=%u,framecnt=%u", name,
           MAX(slot, (uint32_t)getpagesize()), slot, PACKET_RING_BYTES / slot);
  uint16_t id;
  int result = rte_eal_hotplug_add("vdev", device, arguments);
  if (result || (result = rte_eth_dev_get_port_by_name(device, &id)))
    return eal_fail(failure, -result, "DPDK's driver net_af_packet is missing, or refuses", name);
  add_port(ports, id);
  return ASK_OK;
}

int ports_open_interfaces(struct ports *ports, const char *const *names, size_t count,
                          struct failure *failure) {
  for (size_t i = 0; i < count && !failure->status; i++)
    add_interface(ports, names[i], failure);
  if (failure->status ||
      start_ports(ports, ports->device_count, &ports->interface_pool, "ask_interfaces", failure))
    ports_close_interfaces(ports);
  return failure->status;
}

void ports_close_interfaces(struct ports *ports) {
  close_down_to(ports, ports->device_count);
  if (ports->device_count) /* Their queues may still hold some of its buffers. */
    return;
  rte_mempool_free(ports->interface_pool);
  ports->interface_pool = NULL;
}

void ports_close(struct ports *ports) {
  close_down_to(ports, 0);
  ports->device_count = 0;
}

void port_send(struct port *port, struct rte_mbuf *packet) {
  port->out[port->out_count++] = packet;
  if (port->out_count == BURST)
    port_flush(port);
}

void port_flush(struct port *port) {
  if (!port->out_count)
    return;
  uint16_t sent = rte_eth_tx_burst(port->id, 0, port->out, port->out_count);
  rte_pktmbuf_free_bulk(port->out + sent, port->out_count - sent);
  port->out_count = 0;
}
