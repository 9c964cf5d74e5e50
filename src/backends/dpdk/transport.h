/* A host's frames through DPDK's ports. Its kernel sits behind one of them, and keeps the
 * addresses, the routes, ARP and the control connections. */
#ifndef ASK_DPDK_TRANSPORT_H
#define ASK_DPDK_TRANSPORT_H

#include <ask/backend.h>

extern const ask_transport dpdk_transport;

#endif
