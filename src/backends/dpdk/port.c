#include "backends/dpdk/port.h"

#include "backends/dpdk/eal.h"
#include "backends/dpdk/fragments.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DESCRIPTORS = 1024, LARGEST_PACKET_RING = 1 << 20 };

static bool ask_interface(const char *name, unsigned long question, struct ifreq *request) {
  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  snprintf(request->ifr_name, sizeof request->ifr_name, "%.*s", IFNAMSIZ - 1, name);
  bool is_known = fd >= 0 && ioctl(fd, question, request) == 0;
  if (fd >= 0)
    close(fd);
  return is_known;
}

uint32_t mtu_of_interface(const char *name) {
  struct ifreq request = {0};
  return ask_interface(name, SIOCGIFMTU, &request) ? (uint32_t)request.ifr_mtu : 0;
}

/* 0 if it does not say. */
static unsigned queues_of_interface(const char *name) {
  struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
  return ask_interface(name, SIOCETHTOOL, &(struct ifreq){.ifr_data = (void *)&channels})
             ? channels.combined_count + channels.rx_count
             : 0;
}

static enum driver driver_named(const char *name) {
  return !strcmp(name, "net_af_packet")     ? DRIVER_AF_PACKET
         : !strcmp(name, "net_af_xdp")      ? DRIVER_AF_XDP
         : !strcmp(name, "net_virtio_user") ? DRIVER_VIRTIO_USER
                                            : DRIVER_OTHER;
}

/* The kernel fills every queue that the arguments have made, whichever are configured. */
static int borrow_interface(struct port *port, const struct rte_eth_dev_info *info,
                            struct failure *failure) {
  if (!if_indextoname(port->interface = info->if_index, port->name) ||
      !(port->mtu = mtu_of_interface(port->name)))
    return fail(failure, ASK_ERROR_BACKEND, "cannot find the interface of port %s: %m", port->name);
  port->fewest_queues = port->most_queues = info->max_rx_queues;
  if (port->most_queues > MOST_QUEUES)
    return fail(failure, ASK_ERROR_BACKEND, "port %s has %u queues, and %d is the most", port->name,
                port->most_queues, MOST_QUEUES);
  unsigned filled = port->driver == DRIVER_AF_XDP ? queues_of_interface(port->name) : 0;
  if (filled > port->most_queues)
    eal_warn("net_af_xdp has %u of the %u queues of %s, and what comes on the others is not "
             "bridged: raise its queue_count, or lower theirs with ethtool -L",
             port->most_queues, filled, port->name);
  return ASK_OK;
}

int port_open(struct port *port, uint16_t id, struct failure *failure) {
  *port = (struct port){
      .id = id, .mtu = RTE_ETHER_MTU, .fewest_queues = 1, .most_queues = 1, .socket = -1};
  struct rte_eth_dev_info info;
  int result;
  if ((result = rte_eth_dev_get_name_by_port(id, port->name)) ||
      (result = rte_eth_dev_info_get(id, &info)))
    return eal_fail(failure, -result, "cannot learn about port", port->name);
  port->device = info.device;
  port->driver = driver_named(info.driver_name);
  if (port->driver == DRIVER_AF_PACKET || port->driver == DRIVER_AF_XDP)
    return borrow_interface(port, &info, failure);
  /* Without RSS, the queues are a peer's to fill. net_memif's must also agree on their number. */
  port->rss = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);
  if (port->rss)
    port->most_queues = MIN(MIN(info.max_rx_queues, info.max_tx_queues), MOST_QUEUES);
  return ASK_OK;
}

unsigned port_queues_for(const struct port *port, unsigned threads) {
  return MAX(MIN(threads, port->most_queues), port->fewest_queues);
}

static bool host_has_address(const struct rte_ether_addr *address) {
  struct ifaddrs *all = NULL;
  bool is_found = false;
  for (struct ifaddrs *each = getifaddrs(&all) ? NULL : all; each; each = each->ifa_next) {
    const struct sockaddr_ll *link = (const void *)each->ifa_addr;
    is_found |= link && link->sll_family == AF_PACKET && link->sll_halen == sizeof *address &&
                !memcmp(link->sll_addr, address, sizeof *address);
  }
  freeifaddrs(all);
  return is_found;
}

/* A cloud's card, such as ena or gve. It can still serve the one host that has its address. */
static int do_without_promiscuity(const struct port *port, struct failure *failure) {
  struct rte_ether_addr address;
  int result = rte_eth_macaddr_get(port->id, &address);
  if (result)
    return eal_fail(failure, -result, "cannot read the address of port", port->name);
  char text[RTE_ETHER_ADDR_FMT_SIZE];
  rte_ether_format_addr(text, sizeof text, &address);
  if (!host_has_address(&address))
    return fail(
        failure, ASK_ERROR_BACKEND,
        "port %s has no promiscuous mode, so it can serve only a host with its own address: "
        "run \"ip link set INTERFACE address %s\" for this host's stack, or use the softswitch",
        port->name, text);
  if (rte_eth_dev_count_avail() > 2)
    eal_warn("port %s has no promiscuous mode, so its network reaches this host, and none on the "
             "other ports",
             port->name);
  return ASK_OK;
}

static int make_promiscuous(const struct port *port, struct failure *failure) {
  int result = rte_eth_promiscuous_enable(port->id);
  /* Without a control queue, virtio_user has no filter to turn off. */
  if (result == -ENOTSUP)
    return port->driver == DRIVER_VIRTIO_USER ? ASK_OK : do_without_promiscuity(port, failure);
  return result ? eal_fail(failure, -result, "cannot set promiscuous mode on port", port->name)
                : ASK_OK;
}

/* The drivers would set the interface's promiscuous flag, which outlasts a killed process. */
static int open_socket(struct port *port, struct failure *failure) {
  struct packet_mreq request = {.mr_ifindex = (int)port->interface, .mr_type = PACKET_MR_PROMISC};
  port->catches_fragments = port->driver == DRIVER_AF_PACKET;
  port->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  if (port->socket < 0 ||
      setsockopt(port->socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request) ||
      (port->catches_fragments && !fragments_catch(port->socket, port->interface)))
    return fail(failure, ASK_ERROR_BACKEND, "cannot listen to all packets on %s: %m", port->name);
  return ASK_OK;
}

/* Returns 0 or a negative errno. */
static int set_up_queues(const struct port *port, uint16_t queues,
                         struct rte_mempool *const *pools) {
  struct rte_eth_conf settings = {0};
  if (port->rss && queues > 1) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rx_adv_conf.rss_conf.rss_hf = port->rss;
  }
  uint16_t in = DESCRIPTORS, out = DESCRIPTORS;
  unsigned node = (unsigned)rte_eth_dev_socket_id(port->id);
  int result = rte_eth_dev_configure(port->id, queues, queues, &settings);
  if (!result)
    result = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &in, &out);
  for (uint16_t i = 0; i < queues && !result; i++)
    if (!(result = rte_eth_rx_queue_setup(port->id, i, in, node, NULL, pools[i])))
      result = rte_eth_tx_queue_setup(port->id, i, out, node, NULL);
  return result;
}

/* The net_af_packet of DPDK 22.11 hears every interface while it sets up its rings. To bridge that
 * would leak other networks' packets, and teach every switch on the way wrong ports. */
static void discard_early_packets(const struct port *port, uint16_t queue) {
  struct rte_mbuf *buffers[BURST];
  for (unsigned count = BURST, all = 0; count == BURST && all < LARGEST_PACKET_RING; all += count) {
    count = rte_eth_rx_burst(port->id, queue, buffers, BURST);
    rte_pktmbuf_free_bulk(buffers, count);
  }
}

int port_start(struct port *port, unsigned queues, struct rte_mempool *const *pools,
               struct failure *failure) {
  int result;
  if ((port->queues && (result = rte_eth_dev_stop(port->id))) ||
      (result = set_up_queues(port, (uint16_t)queues, pools)) ||
      (result = rte_eth_dev_start(port->id)))
    return eal_fail(failure, -result, "cannot start port", port->name);
  port->queues = queues;
  for (unsigned i = 0; port->driver == DRIVER_AF_PACKET && i < queues; i++)
    discard_early_packets(port, (uint16_t)i);
  return port->interface ? open_socket(port, failure) : make_promiscuous(port, failure);
}

void port_close(struct port *port) {
  int stopped = port->queues ? rte_eth_dev_stop(port->id) : 0, closed = rte_eth_dev_close(port->id);
  if (stopped || closed)
    eal_warn("cannot close port %s: %s", port->name, rte_strerror(-(stopped ? stopped : closed)));
  if (port->socket >= 0)
    close(port->socket);
}
