/* The Ethernet, IP and UDP headers around a frame. */
#ifndef ASK_DPDK_PACKET_H
#define ASK_DPDK_PACKET_H

#include "core/base/address.h"
#include "core/wire/frame.h"

enum { MAC_SIZE = 6, MOST_LINK_BYTES = 22 /* Ethernet's header with two VLAN tags. */ };

/* All that is needed to write the headers. */
struct envelope {
  ask_address from, to; /* Without a kind, unless it is IP. */
  uint8_t link[MOST_LINK_BYTES];
  uint8_t link_size;
  uint8_t traffic_class;
  uint8_t hop_limit;
  uint8_t reserved[3];
  uint32_t flow_label;
};

struct packet {
  struct envelope envelope;
  uint8_t protocol; /* 0 for a fragment, or with IP options or extension headers. */
  uint8_t *segment; /* The protocol's header, and all that follows it. */
  size_t segment_size;
  struct frame frame; /* Its body is NULL unless the packet holds one of libask's. */
  ask_frame raw;
};

void packet_parse(struct packet *packet, uint8_t *data, size_t size);
/* Of a packet with a frame: its own checksum, or UDP's if a switch could not make one. */
bool packet_checksum_holds(const struct packet *packet);
/* A packet from a veth or a virtual machine may leave TCP's or UDP's checksum to a card. */
void packet_finish_checksum(const struct packet *packet);

/* Gives it the hop limit and the traffic class that libask's sockets would. */
struct envelope envelope_afresh(struct envelope envelope);
struct envelope envelope_of_answer(const struct envelope *envelope);
size_t envelope_size(const struct envelope *envelope);
/* Writes the headers at `out`, for the frame that is at out + envelope_size(). */
void envelope_write(const struct envelope *envelope, uint8_t *out, size_t frame_size);

#endif
