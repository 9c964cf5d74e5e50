#include "xdp/packet.h"

#include <criterion/criterion.h>

enum { MACS = 12, TAG = 4, IPV4_HEADER = 20, IPV6_HEADER = 40, UDP_HEADER = 8, UDP = 17 };

size_t ip_at(struct envelope envelope) {
  return MACS + TAG * (size_t)envelope.tags + 2;
}

size_t udp_at(struct envelope envelope) {
  return ip_at(envelope) + (envelope.is_ipv6 ? IPV6_HEADER : IPV4_HEADER);
}

size_t payload_at(struct envelope envelope) {
  return udp_at(envelope) + UDP_HEADER;
}

static uint32_t sum_of(const uint8_t *data, size_t size) {
  uint32_t sum = 0;
  for (size_t at = 0; at < size; at++)
    sum += at % 2 ? data[at] : data[at] << 8;
  return sum;
}

static uint16_t checksum_of(uint32_t sum) {
  return (uint16_t)(0xFFFF - sum % 0xFFFF);
}

/* Two different names of this size, in the envelope's order. */
static void write_pair(uint8_t *out, size_t size, struct envelope envelope) {
  for (size_t at = 0; at < 2 * size; at++)
    out[(at + envelope.is_reversed * size) % (2 * size)] = (uint8_t)(0xC2 + 6 * at);
}

void packet_seal_ip(struct packet *packet, struct envelope envelope) {
  uint8_t *ip = packet->data + ip_at(envelope);
  store_be16(ip + 10, 0);
  store_be16(ip + 10, checksum_of(sum_of(ip, 4 * (size_t)(ip[0] & 15))) % 0xFFFF);
}

void packet_wrap(struct packet *packet, struct envelope envelope, const void *payload,
                 size_t size) {
  uint8_t *data = packet->data, *ip = data + ip_at(envelope), *udp = data + udp_at(envelope);
  packet->size = payload_at(envelope) + size;
  memset(data, 0, payload_at(envelope));
  write_pair(data, MACS / 2, envelope);
  for (size_t tag = 0; tag < envelope.tags; tag++) {
    store_be16(data + MACS + TAG * tag, tag + 1 < envelope.tags ? 0x88A8 : 0x8100);
    store_be16(data + MACS + TAG * tag + 2, (uint16_t)(0x2007 + tag));
  }
  store_be16(ip - 2, envelope.is_ipv6 ? 0x86DD : 0x0800);

  uint16_t udp_size = (uint16_t)(UDP_HEADER + size);
  size_t addresses = envelope.is_ipv6 ? 32 : 8;
  write_pair(udp - addresses, addresses / 2, envelope);
  if (envelope.is_ipv6) {
    store_be32(ip, 6U << 28 | (uint32_t)envelope.traffic_class << 20 | 0x12345);
    store_be16(ip + 4, udp_size);
    ip[6] = UDP;
    ip[7] = 64;
  } else {
    ip[0] = 0x45;
    ip[1] = envelope.traffic_class;
    store_be16(ip + 2, IPV4_HEADER + udp_size);
    store_be32(ip + 4, 0x12344000); /* An id, and "don't fragment". */
    ip[8] = 64;
    ip[9] = UDP;
    packet_seal_ip(packet, envelope);
  }
  write_pair(udp, 2, envelope);
  store_be16(udp + 4, udp_size);
  memcpy(udp + UDP_HEADER, payload, size);
  store_be16(udp + 6, checksum_of(sum_of(udp - addresses, addresses + udp_size) + UDP + udp_size));
}

uint16_t unfinished_checksum(const struct packet *packet, struct envelope envelope) {
  const uint8_t *udp = packet->data + udp_at(envelope);
  size_t addresses = envelope.is_ipv6 ? 32 : 8;
  return (uint16_t)((sum_of(udp - addresses, addresses) + UDP + load_be16(udp + 4) - 1) % 0xFFFF +
                    1);
}

void assert_wrapped(const struct packet *packet, struct envelope envelope) {
  struct packet expected;
  size_t headers = payload_at(envelope);
  cr_assert_geq(packet->size, headers);
  packet_wrap(&expected, envelope, packet->data + headers, packet->size - headers);
  for (size_t at = 0; at < headers; at++)
    if (packet->data[at] != expected.data[at])
      cr_assert_fail("byte %zu of %zu is %#x, not %#x; IP is at %zu and UDP at %zu", at,
                     packet->size, packet->data[at], expected.data[at], ip_at(envelope),
                     udp_at(envelope));
}
