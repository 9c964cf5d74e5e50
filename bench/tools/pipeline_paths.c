#include "pipeline_paths.h"

#include "backends/builtin.h"
#include "core/base/address.h"
#include "core/wire/frame.h"
#include "ids.h"

#ifdef WITH_XDP
#include "backends/xdp/xdp.h"
#include <bpf/bpf.h>
#endif
#ifdef WITH_DPDK
#include "backends/dpdk/packet.h"
#endif

enum { BURST = 32 };

const ask_address peer_address = {.kind = ADDRESS_IPV4, .port = 1};

static void keep_if_rows(struct device *device, const uint8_t *data, size_t size) {
  struct frame frame;
  if (frame_parse(&frame, data, size) && frame.header.type == FRAME_ROWS)
    frame_queue_push(&device->forwarded, &peer_address, data, size);
}

/* What a way of carrying frames adds to the softswitch, on the way in and out. */
typedef ask_frame unwrap_fn(struct wire_packet *packet);
typedef void wrap_fn(struct wire_packet *packet, size_t frame_size);

static double run_in_bursts(struct device *device, struct wire_packet *packets, size_t count,
                            unwrap_fn *unwrap, wrap_fn *wrap) {
  struct wire_packet out = {0};
  double began = read_clock(CLOCK_THREAD_CPUTIME_ID);
  for (size_t first = 0; first < count; first += BURST) {
    ask_frame frames[BURST];
    size_t taken = MIN(BURST, count - first);
    for (size_t i = 0; i < taken; i++)
      frames[i] = unwrap(&packets[first + i]);
    device->backend->send(device->instance, frames, taken);
    while ((taken = device->backend->receive(device->instance, frames, BURST))) {
      for (size_t i = 0; i < taken; i++) {
        frame_set_checksum(memcpy(out.frame, frames[i].data, frames[i].size));
        if (wrap)
          wrap(&out, frames[i].size);
        keep_if_rows(device, out.frame, frames[i].size);
      }
    }
  }
  return read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
}

ask_frame unwrap_datagram(struct wire_packet *packet) {
  struct frame frame;
  uint32_t size = ntohs(packet->udp.len) - sizeof packet->udp;
  if (!frame_parse(&frame, packet->frame, size) || !frame_checksum_holds(packet->frame))
    errx(1, "a frame is damaged");
  return (ask_frame){.data = packet->frame, .size = size, .peer = peer_address};
}

static double run_softswitch(struct device *device, struct wire_packet *packets, size_t count) {
  return run_in_bursts(device, packets, count, unwrap_datagram, NULL);
}

#ifdef WITH_DPDK
static struct packet parsed;

static ask_frame unwrap_ethernet(struct wire_packet *packet) {
  packet_parse(&parsed, (uint8_t *)packet, wire_size(packet));
  if (!parsed.frame.body || !packet_checksum_holds(&parsed))
    errx(1, "a packet is damaged");
  return parsed.raw;
}

static void wrap_ethernet(struct wire_packet *packet, size_t frame_size) {
  struct envelope envelope = envelope_of_answer(&parsed.envelope);
  envelope_write(&envelope, (uint8_t *)packet, frame_size);
}

static double run_dpdk(struct device *device, struct wire_packet *packets, size_t count) {
  return run_in_bursts(device, packets, count, unwrap_ethernet, wrap_ethernet);
}
#endif

#ifdef WITH_XDP
/* One run for each packet, since the kernel's own repeats would be resends of one seq. */
static double run_xdp(struct device *device, struct wire_packet *packets, size_t count) {
  uint64_t nanoseconds = 0;
  for (size_t i = 0; i < count; i++) {
    struct wire_packet out;
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &packets[i],
                .data_size_in = wire_size(&packets[i]), .data_out = &out,
                .data_size_out = sizeof out);
    if (bpf_prog_test_run_opts(xdp_program(device->instance), &run))
      err(1, "cannot run the XDP program");
    nanoseconds += run.duration;
    keep_if_rows(device, out.frame, run.data_size_out - offsetof(struct wire_packet, frame));
  }
  return seconds_of(nanoseconds);
}
#endif

const struct path *path_find(const char *name) {
  static const struct path paths[] = {
      {"softswitch", &softswitch_backend, run_softswitch},
#ifdef WITH_DPDK
      {"dpdk", &softswitch_backend, run_dpdk},
#endif
#ifdef WITH_XDP
      {"xdp", &xdp_backend, run_xdp},
#endif
  };
  for (size_t i = 0; i < COUNT_OF(paths); i++)
    if (strcmp(paths[i].name, name) == 0)
      return &paths[i];
  return NULL;
}
