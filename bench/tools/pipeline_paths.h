/* The ways in which bench_pipeline takes packets through a backend. */
#ifndef ASK_BENCH_PIPELINE_PATHS_H
#define ASK_BENCH_PIPELINE_PATHS_H

#include "core/wire/frame_queue.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

enum { FRAME_LIMIT = 1472 };

struct __attribute__((packed, aligned(64))) wire_packet {
  struct ether_header ethernet;
  struct iphdr ip;
  struct udphdr udp;
  uint8_t frame[FRAME_LIMIT];
};

static inline size_t wire_size(const struct wire_packet *packet) {
  return sizeof packet->ethernet + ntohs(packet->ip.tot_len);
}

struct device {
  const ask_backend *backend;
  void *instance;
  struct frame_queue forwarded; /* The frames of rows that came out. */
};

struct path {
  const char *name;
  const ask_backend *backend;
  /* Returns the seconds that the backend took. */
  double (*run)(struct device *device, struct wire_packet *packets, size_t count);
};

extern const ask_address peer_address;

/* Verifies the checksum, as libask does with what a socket gives it. */
ask_frame unwrap_datagram(struct wire_packet *packet);

/* NULL if this build has none by that name. */
const struct path *path_find(const char *name);

#endif
