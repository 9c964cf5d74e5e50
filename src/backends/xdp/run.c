/* Dresses a frame as a packet, and has the kernel run the program on it. */
#include "backends/xdp/xdp.h"
#include "core/wire/frame.h"

#include <bpf/bpf.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

struct __attribute__((packed)) packet {
  struct ether_header ethernet;
  struct iphdr ip;
  struct udphdr udp;
  uint8_t frame[XDP_LARGEST_FRAME];
};

bool xdp_run(const struct xdp_program *program, const ask_frame *raw, const ask_address *sender,
             const ask_address *receiver, struct frame_queue *out) {
  struct frame frame;
  if (!frame_parse(&frame, raw->data, raw->size) ||
      HEADER_SIZE + frame.body_size > XDP_LARGEST_FRAME)
    return false;
  size_t size = HEADER_SIZE + frame.body_size;
  struct packet packet;
  packet.ethernet = (struct ether_header){.ether_type = htons(ETHERTYPE_IP)};
  packet.ip = (struct iphdr){.version = IPVERSION,
                             .ihl = sizeof packet.ip / 4,
                             .tos = raw->congested ? IPTOS_ECN_CE : 0,
                             .tot_len = htons(sizeof packet.ip + sizeof packet.udp + size),
                             .protocol = IPPROTO_UDP};
  packet.udp = (struct udphdr){.len = htons(sizeof packet.udp + size)};
  frame_write_header(memcpy(packet.frame, raw->data, size), &frame.header, frame.body_size);
  frame_set_checksum(packet.frame);

  LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &packet,
              .data_size_in = offsetof(struct packet, frame) + size, .data_out = &packet,
              .data_size_out = sizeof packet);
  if (bpf_prog_test_run_opts(program->fd, &run) || run.retval == XDP_DROP)
    return false;
  size = run.data_size_out - offsetof(struct packet, frame);
  if (frame_parse(&frame, packet.frame, size) && (frame.header.flags & FLAG_STAMPED))
    frame_queue_push(out, frame_goes_to_sender(frame.header.type) ? sender : receiver, packet.frame,
                     size);
  return run.retval == XDP_PASS;
}
