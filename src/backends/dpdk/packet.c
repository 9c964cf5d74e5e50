#include "backends/dpdk/packet.h"

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

enum { ECN_MASK = 3, ECN_CAPABLE = 2, ECN_CONGESTED = 3, HOP_LIMIT = 64 };
enum { UDP_SIZE = sizeof(struct rte_udp_hdr), UDP_CHECKSUM_AT = 6, TCP_CHECKSUM_AT = 16 };

static void parse_ipv4(struct packet *packet, uint8_t *data, size_t size) {
  struct rte_ipv4_hdr ip;
  if (size < sizeof ip)
    return;
  memcpy(&ip, data, sizeof ip);
  size_t total = rte_be_to_cpu_16(ip.total_length);
  if (ip.version_ihl != RTE_IPV4_VHL_DEF || total < sizeof ip || total > size ||
      (rte_be_to_cpu_16(ip.fragment_offset) & ~RTE_IPV4_HDR_DF_FLAG) ||
      rte_raw_cksum(data, sizeof ip) != UINT16_MAX)
    return;
  struct envelope *envelope = &packet->envelope;
  envelope->from.kind = envelope->to.kind = ADDRESS_IPV4;
  store32(envelope->from.ip, ip.src_addr);
  store32(envelope->to.ip, ip.dst_addr);
  envelope->traffic_class = ip.type_of_service;
  envelope->hop_limit = ip.time_to_live;
  packet->protocol = ip.next_proto_id;
  packet->segment = data + sizeof ip;
  packet->segment_size = total - sizeof ip;
}

static void parse_ipv6(struct packet *packet, uint8_t *data, size_t size) {
  struct rte_ipv6_hdr ip;
  if (size < sizeof ip)
    return;
  memcpy(&ip, data, sizeof ip);
  uint32_t first_word = rte_be_to_cpu_32(ip.vtc_flow);
  if (first_word >> 28 != 6 || rte_be_to_cpu_16(ip.payload_len) > size - sizeof ip)
    return;
  struct envelope *envelope = &packet->envelope;
  envelope->from.kind = envelope->to.kind = ADDRESS_IPV6;
  memcpy(envelope->from.ip, &ip.src_addr, 16);
  memcpy(envelope->to.ip, &ip.dst_addr, 16);
  envelope->traffic_class = (uint8_t)(first_word >> RTE_IPV6_HDR_TC_SHIFT);
  envelope->flow_label = first_word & RTE_IPV6_HDR_FL_MASK;
  envelope->hop_limit = ip.hop_limits;
  packet->protocol = ip.proto;
  packet->segment = data + sizeof ip;
  packet->segment_size = rte_be_to_cpu_16(ip.payload_len);
}

static void parse_udp(struct packet *packet) {
  const uint8_t *udp = packet->segment;
  if (packet->segment_size < UDP_SIZE || load_be16(udp + 4) != packet->segment_size ||
      !frame_parse(&packet->frame, udp + UDP_SIZE, packet->segment_size - UDP_SIZE))
    return;
  packet->envelope.from.port = load_be16(udp);
  packet->envelope.to.port = load_be16(udp + 2);
  packet->raw =
      (ask_frame){.data = udp + UDP_SIZE,
                  .size = (uint32_t)(HEADER_SIZE + packet->frame.body_size),
                  .congested = (packet->envelope.traffic_class & ECN_MASK) == ECN_CONGESTED,
                  .peer = packet->envelope.from};
}

static bool is_vlan_tag(uint16_t type) {
  return type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ;
}

void packet_parse(struct packet *packet, uint8_t *data, size_t size) {
  memset(packet, 0, sizeof *packet);
  size_t link = RTE_ETHER_HDR_LEN;
  while (link < MOST_LINK_BYTES && link + RTE_VLAN_HLEN <= size &&
         is_vlan_tag(load_be16(data + link - 2)))
    link += RTE_VLAN_HLEN;
  if (size < link)
    return;
  memcpy(packet->envelope.link, data, packet->envelope.link_size = (uint8_t)link);
  uint16_t type = load_be16(data + link - 2);
  if (type == RTE_ETHER_TYPE_IPV4)
    parse_ipv4(packet, data + link, size - link);
  else if (type == RTE_ETHER_TYPE_IPV6)
    parse_ipv6(packet, data + link, size - link);
  if (packet->protocol == IPPROTO_UDP)
    parse_udp(packet);
}

static uint16_t fold(uint32_t sum) {
  sum = (sum & UINT16_MAX) + (sum >> 16);
  return (uint16_t)(sum + (sum >> 16));
}

/* An IPv4 address is followed by zeros, which add nothing. */
static uint16_t pseudo_header_sum(const struct envelope *envelope, uint8_t protocol, size_t size) {
  return fold((uint32_t)rte_raw_cksum(envelope->from.ip, 16) + rte_raw_cksum(envelope->to.ip, 16) +
              rte_cpu_to_be_16(protocol) + rte_cpu_to_be_16((uint16_t)size));
}

/* The checksum's field holds the pseudo-header's sum. */
static void finish_checksum(uint8_t *segment, size_t size, size_t checksum_at) {
  uint16_t checksum = (uint16_t)~rte_raw_cksum(segment, size);
  store16(segment + checksum_at,
          checksum || checksum_at != UDP_CHECKSUM_AT ? checksum : UINT16_MAX);
}

void packet_finish_checksum(const struct packet *packet) {
  size_t at = packet->protocol == IPPROTO_TCP ? TCP_CHECKSUM_AT : UDP_CHECKSUM_AT;
  if ((packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP) &&
      packet->segment_size >= at + 2 &&
      load16(packet->segment + at) ==
          pseudo_header_sum(&packet->envelope, packet->protocol, packet->segment_size))
    finish_checksum(packet->segment, packet->segment_size, at);
}

bool packet_checksum_holds(const struct packet *packet) {
  if (!(packet->frame.header.flags & FLAG_UNCHECKED))
    return frame_checksum_holds(packet->raw.data);
  return fold((uint32_t)pseudo_header_sum(&packet->envelope, IPPROTO_UDP, packet->segment_size) +
              rte_raw_cksum(packet->segment, packet->segment_size)) == UINT16_MAX;
}

struct envelope envelope_afresh(struct envelope envelope) {
  envelope.traffic_class = ECN_CAPABLE;
  envelope.hop_limit = HOP_LIMIT;
  envelope.flow_label = 0;
  return envelope;
}

struct envelope envelope_of_answer(const struct envelope *envelope) {
  struct envelope answer = envelope_afresh(*envelope);
  answer.from = envelope->to;
  answer.to = envelope->from;
  memcpy(answer.link, envelope->link + MAC_SIZE, MAC_SIZE);
  memcpy(answer.link + MAC_SIZE, envelope->link, MAC_SIZE);
  return answer;
}

size_t envelope_size(const struct envelope *envelope) {
  bool is_ipv6 = envelope->to.kind == ADDRESS_IPV6;
  return envelope->link_size +
         (is_ipv6 ? sizeof(struct rte_ipv6_hdr) : sizeof(struct rte_ipv4_hdr)) + UDP_SIZE;
}

static void write_ipv4(const struct envelope *envelope, uint8_t *out, size_t udp_size) {
  struct rte_ipv4_hdr ip = {.version_ihl = RTE_IPV4_VHL_DEF,
                            .type_of_service = envelope->traffic_class,
                            .total_length = rte_cpu_to_be_16((uint16_t)(sizeof ip + udp_size)),
                            .fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
                            .time_to_live = envelope->hop_limit,
                            .next_proto_id = IPPROTO_UDP,
                            .src_addr = load32(envelope->from.ip),
                            .dst_addr = load32(envelope->to.ip)};
  ip.hdr_checksum = rte_ipv4_cksum(&ip);
  memcpy(out, &ip, sizeof ip);
}

static void write_ipv6(const struct envelope *envelope, uint8_t *out, size_t udp_size) {
  uint32_t first_word =
      6U << 28 | (uint32_t)envelope->traffic_class << RTE_IPV6_HDR_TC_SHIFT | envelope->flow_label;
  struct rte_ipv6_hdr ip = {.vtc_flow = rte_cpu_to_be_32(first_word),
                            .payload_len = rte_cpu_to_be_16((uint16_t)udp_size),
                            .proto = IPPROTO_UDP,
                            .hop_limits = envelope->hop_limit};
  memcpy(&ip.src_addr, envelope->from.ip, 16);
  memcpy(&ip.dst_addr, envelope->to.ip, 16);
  memcpy(out, &ip, sizeof ip);
}

void envelope_write(const struct envelope *envelope, uint8_t *out, size_t frame_size) {
  size_t udp_size = UDP_SIZE + frame_size;
  memcpy(out, envelope->link, envelope->link_size);
  (envelope->to.kind == ADDRESS_IPV6 ? write_ipv6 : write_ipv4)(envelope, out + envelope->link_size,
                                                                udp_size);
  uint8_t *udp = out + envelope_size(envelope) - UDP_SIZE;
  store_be16(udp, envelope->from.port);
  store_be16(udp + 2, envelope->to.port);
  store_be16(udp + 4, (uint16_t)udp_size);
  store16(udp + UDP_CHECKSUM_AT, pseudo_header_sum(envelope, IPPROTO_UDP, udp_size));
  finish_checksum(udp, udp_size, UDP_CHECKSUM_AT);
}
