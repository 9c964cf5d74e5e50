/* Between a packet and the frame in it: Ethernet, VLAN tags, IPv4 or IPv6, UDP, and the checksums.
 */
#ifndef ASK_XDP_PACKET_H
#define ASK_XDP_PACKET_H

#include "backends/xdp/kernel/maps.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

enum { MOST_TAGS = 2, TAG_SIZE = 4, FRAGMENT_BITS = 0x3FFF, ECN_CONGESTED = 3, BLOCK_WORDS = 16 };

struct packet {
  __u32 ip_at, frame_at, ip_payload_size;
  bool is_ipv6, is_congested;
  struct udphdr udp;
  __u64 address_sum;
};

#define BYTES_OF(context) ((__u8 *)(long)(context)->data)
#define HAS(context, start, size) ((__u8 *)(start) + (size) <= (__u8 *)(long)(context)->data_end)

static __always_inline __u64 sum_words(const __u32 *words, __u32 count) {
  __u64 sum = 0;
  for (__u32 i = 0; i < count; i++)
    sum += words[i];
  return sum;
}

static __always_inline __u16 fold(__u64 sum) {
  sum = (sum >> 32) + (__u32)sum;
  for (int round = 0; round < 3; round++)
    sum = (sum >> 16) + (__u16)sum;
  return (__u16)sum;
}

static __always_inline struct udphdr *parse_ip(struct xdp_md *context, __u8 *at, __be16 ethertype,
                                               struct packet *packet) {
  const struct iphdr *v4 = (void *)at;
  const struct ipv6hdr *v6 = (void *)at;
  if (ethertype == bpf_htons(ETH_P_IP) && HAS(context, v4, sizeof *v4) && v4->version == 4 &&
      v4->ihl == 5 && v4->protocol == IPPROTO_UDP && !(v4->frag_off & bpf_htons(FRAGMENT_BITS))) {
    packet->is_congested = (v4->tos & ECN_CONGESTED) == ECN_CONGESTED;
    packet->ip_payload_size = bpf_ntohs(v4->tot_len) - sizeof *v4;
    packet->address_sum = (__u64)v4->saddr + v4->daddr;
    packet->frame_at = packet->ip_at + sizeof *v4 + sizeof packet->udp;
    return (void *)(v4 + 1);
  }
  if (ethertype == bpf_htons(ETH_P_IPV6) && HAS(context, v6, sizeof *v6) && v6->version == 6 &&
      v6->nexthdr == IPPROTO_UDP) {
    packet->is_ipv6 = true;
    packet->is_congested = (v6->flow_lbl[0] >> 4 & ECN_CONGESTED) == ECN_CONGESTED;
    packet->ip_payload_size = bpf_ntohs(v6->payload_len);
    packet->address_sum = sum_words((const __u32 *)&v6->saddr, 8);
    packet->frame_at = packet->ip_at + sizeof *v6 + sizeof packet->udp;
    return (void *)(v6 + 1);
  }
  return NULL;
}

/* Copies out the header of what may be a frame. */
static __always_inline bool parse_packet(struct xdp_md *context, struct packet *packet,
                                         struct frame_header *header) {
  __u8 *at = BYTES_OF(context) + ETH_HLEN;
  if (!HAS(context, at, MOST_TAGS * TAG_SIZE))
    return false;
  packet->ip_at = ETH_HLEN;
  __be16 ethertype = ((__be16 *)at)[-1];
#pragma unroll
  for (int tag = 0; tag < MOST_TAGS; tag++) {
    if (ethertype != bpf_htons(ETH_P_8021Q) && ethertype != bpf_htons(ETH_P_8021AD))
      break;
    ethertype = ((__be16 *)at)[1];
    at += TAG_SIZE;
    packet->ip_at += TAG_SIZE;
  }
  const struct udphdr *udp = parse_ip(context, at, ethertype, packet);
  if (!udp || !HAS(context, udp, sizeof *udp + sizeof *header))
    return false;
  packet->udp = *udp;
  __builtin_memcpy(header, udp + 1, sizeof *header);
  return bpf_ntohs(udp->len) == packet->ip_payload_size &&
         packet->frame_at - sizeof *udp + packet->ip_payload_size <= bpf_xdp_get_buff_len(context);
}

struct sums {
  __u64 sum, sum_of_sums;
};

/* Of the frame's words but its checksum. The plain sum serves UDP too. A function of its own, so
 * that the verifier goes through its loops once. */
__noinline int sum_frame(union frame *frame, struct sums *sums) {
  if (!frame || !sums)
    return 0;
  const __u32 *words = (const __u32 *)frame->bytes;
  __u32 count = MIN(bpf_ntohs(frame->header.size), XDP_LARGEST_FRAME) / 4, at = HEADER_SIZE / 4;
  __u64 sum = 0, sum_of_sums = 0;
  for (__u32 i = 0; i < at - 1; i++)
    sum_of_sums += sum += words[i];
  /* Even and odd words have sums of their own, so that neither waits for the other's addition. */
  __u64 odd = 0, sums_after_pairs = 0, odd_sums = 0;
  barrier_var(count); /* Older verifiers follow this loop until a constant ends it. */
  for (; at + BLOCK_WORDS <= count && at < XDP_LARGEST_FRAME / 4; at += BLOCK_WORDS) {
#pragma unroll
    for (__u32 i = 0; i < BLOCK_WORDS; i += 2) {
      sums_after_pairs += sum += words[at + i];
      odd_sums += odd += words[at + i + 1];
    }
  }
  sum += odd;
  sum_of_sums += 2 * (sums_after_pairs + odd_sums) - odd;
  for (__u32 i = 0; i < BLOCK_WORDS && at + i < count; i++)
    sum_of_sums += sum += words[at + i];
  *sums = (struct sums){sum, sum_of_sums};
  return 0;
}

static __always_inline __u64 pseudo_header_sum(const struct packet *packet, __be16 udp_size) {
  return packet->address_sum + bpf_htons(IPPROTO_UDP) + udp_size;
}

static __always_inline __u64 udp_sum(const struct packet *packet, const struct udphdr *udp,
                                     __u64 frame_sum) {
  return pseudo_header_sum(packet, udp->len) + udp->source + udp->dest + udp->len + frame_sum;
}

/* A virtual device hands on a packet whose checksum is left to the device that it leaves by. It
 * then holds the sum of the pseudo-header, and must go on doing so. In one packet of 65,535 that
 * is also the whole checksum, and only the sender's habit tells which it is. */
static __always_inline bool is_unfinished(const struct packet *packet, __u64 frame_sum,
                                          bool last_was) {
  const struct udphdr *udp = &packet->udp;
  return udp->check == fold(pseudo_header_sum(packet, udp->len)) &&
         (last_was || fold(udp_sum(packet, udp, frame_sum) + udp->check) != 0xFFFF);
}

static __always_inline void swap_bytes(__u8 *first, __u32 size) {
  __u8 held[sizeof(struct in6_addr)];
  __builtin_memcpy(held, first, size);
  __builtin_memcpy(first, first + size, size);
  __builtin_memcpy(first + size, held, size);
}

static __always_inline bool rewrite_ip(struct xdp_md *context, const struct packet *packet,
                                       __u16 udp_size, bool goes_back) {
  __u8 *start = BYTES_OF(context), *at = start + (READ_ONCE(packet->ip_at) & 0x1F);
  if (!HAS(context, start, ETH_HLEN) || !HAS(context, at, sizeof(struct ipv6hdr)))
    return false;
  if (goes_back)
    swap_bytes(start, ETH_ALEN);
  if (packet->is_ipv6) {
    struct ipv6hdr *v6 = (void *)at;
    v6->payload_len = bpf_htons(udp_size);
    if (goes_back)
      swap_bytes((__u8 *)&v6->saddr, sizeof v6->saddr);
    return true;
  }
  struct iphdr *v4 = (void *)at;
  __be16 size = bpf_htons(sizeof *v4 + udp_size);
  /* By RFC 1624, so that a damaged header stays damaged. */
  v4->check = ~fold((__u64)(__u16)~v4->check + (__u16)~v4->tot_len + size);
  v4->tot_len = size;
  if (goes_back)
    swap_bytes((__u8 *)&v4->saddr, sizeof v4->saddr);
  return true;
}

static __always_inline bool resize_frame(struct xdp_md *context, const struct packet *packet,
                                         __u64 size) {
  int growth = (int)(packet->frame_at + size - bpf_xdp_get_buff_len(context));
  return !growth || !bpf_xdp_adjust_tail(context, growth);
}

/* Makes the frame the packet's payload. Without room to grow, it leaves the packet as it was. A
 * function of its own, so that its stack does not lie under the pipeline's. */
__noinline int emit(struct xdp_md *context, const struct packet *packet, union frame *frame,
                    int goes_back, int leaves_unfinished) {
  if (!packet || !frame)
    return XDP_DROP;
  struct sums sums = {0};
  sum_frame(frame, &sums);
  frame->header.checksum = bpf_htonl(checksum_of_sums(sums.sum, sums.sum_of_sums));
  __u64 size = bpf_ntohs(READ_ONCE(frame->header.size));
  if (size < HEADER_SIZE || size > XDP_LARGEST_FRAME)
    return XDP_DROP;
  if (!resize_frame(context, packet, size))
    return packet->frame_at + size > bpf_xdp_get_buff_len(context) ? XDP_PASS : XDP_DROP;

  struct udphdr udp = {.source = goes_back ? packet->udp.dest : packet->udp.source,
                       .dest = goes_back ? packet->udp.source : packet->udp.dest,
                       .len = bpf_htons(sizeof udp + size)};
  __u16 whole = ~fold(udp_sum(packet, &udp, sums.sum + frame->header.checksum));
  udp.check = leaves_unfinished && !goes_back ? fold(pseudo_header_sum(packet, udp.len))
              : whole                         ? whole
                                              : 0xFFFF;
  if (bpf_xdp_store_bytes(context, packet->frame_at - sizeof udp, &udp, sizeof udp) ||
      bpf_xdp_store_bytes(context, packet->frame_at, frame, size) ||
      !rewrite_ip(context, packet, sizeof udp + size, goes_back))
    return XDP_DROP;
  return goes_back ? XDP_TX : XDP_PASS;
}

#endif
