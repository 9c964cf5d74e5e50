/* net_af_packet has the kernel put IPv4 fragments together, into a packet that no port can send. A
 * second socket on the interface gets them as they came. */
#ifndef ASK_DPDK_FRAGMENTS_H
#define ASK_DPDK_FRAGMENTS_H

#include <rte_mbuf.h>

/* Of a packet socket that has no protocol yet. Returns 0 or a negative errno. */
int fragments_catch(int socket, unsigned interface);
/* NULL if none waits. */
struct rte_mbuf *fragments_take(int socket, struct rte_mempool *pool);

#endif
