/* net_af_packet may have the kernel put IPv4 fragments together, into a packet that no port can
 * send. A second socket on the interface gets them as they came. With several queues, or before
 * DPDK 25.03, a fragmented datagram that fits the MTU therefore arrives twice. */
#ifndef ASK_DPDK_FRAGMENTS_H
#define ASK_DPDK_FRAGMENTS_H

#include <rte_mbuf.h>
#include <stdbool.h>

/* Of a packet socket that has no protocol yet. Sets errno if it fails. */
bool fragments_catch(int socket, unsigned interface);
/* Whether that socket has it too. From DPDK 25.03, a port with one queue gets them as well. */
bool fragments_include(const struct rte_mbuf *packet);
/* NULL if none waits, or if it fits no buffer. */
struct rte_mbuf *fragments_take(int socket, struct rte_mempool *pool);

#endif
