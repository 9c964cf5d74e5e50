/* Ethernet packets that hold a UDP datagram, made and checked apart from the program's code. */
#ifndef ASK_TESTS_XDP_PACKET_H
#define ASK_TESTS_XDP_PACKET_H

#include "core/base/base.h"

enum { LARGEST_PACKET = 4096, ECN_CAPABLE = 2, ECN_CONGESTED = 3 };

struct packet {
  size_t size;
  uint8_t data[LARGEST_PACKET];
};

struct envelope {
  unsigned tags; /* Of VLANs. Two are QinQ. */
  bool is_ipv6;
  bool is_reversed; /* Has its MACs, addresses and ports the other way round. */
  uint8_t traffic_class;
};

size_t ip_at(struct envelope envelope);
size_t udp_at(struct envelope envelope);
size_t payload_at(struct envelope envelope);

void packet_wrap(struct packet *packet, struct envelope envelope, const void *payload, size_t size);
/* Works out the IPv4 header's checksum again, after a change. */
void packet_seal_ip(struct packet *packet, struct envelope envelope);
/* What a UDP checksum holds while it is left to a card: the sum of the pseudo-header. */
uint16_t unfinished_checksum(const struct packet *packet, struct envelope envelope);
/* Whether the packet is what packet_wrap() makes of its payload, lengths and checksums included. */
void assert_wrapped(const struct packet *packet, struct envelope envelope);

#endif
