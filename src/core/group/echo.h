/* Answers a rank's probes, and tells it the address that the other ranks can reach it at. */
#ifndef ASK_GROUP_ECHO_H
#define ASK_GROUP_ECHO_H

#include "core/net/node.h"

enum { ECHO_SIZE = PROBE_SIZE + 4 + 16 };

struct echo {
  struct sink sink;
  struct node *node;
};

static inline void echo_on_probe(struct sink *sink, const struct frame *frame,
                                 const ask_address *from) {
  struct node *node = CONTAINER_OF(sink, struct echo, sink)->node;
  struct header header = frame->header;
  if (header.type != FRAME_PROBE || frame->body_size < PROBE_SIZE)
    return;
  header.type = FRAME_PROBE_ACK;
  uint8_t *body = memcpy(node_frame(node, &header, from, ECHO_SIZE), frame->body, PROBE_SIZE);
  store_be16(body + PROBE_SIZE, from->kind);
  store_be16(body + PROBE_SIZE + 2, from->port);
  memcpy(body + PROBE_SIZE + 4, from->ip, sizeof from->ip);
  frame_builder_flush(&node->builder);
}

static inline bool echo_start(struct echo *echo, struct node *node, uint64_t token) {
  *echo = (struct echo){{token, .on_frame = echo_on_probe}, node};
  return node_add_sink(node, SINKS_OF_RECEIVERS, &echo->sink);
}

/* Accepts one that was never started. */
static inline void echo_stop(struct echo *echo) {
  node_remove_sink(echo->node, SINKS_OF_RECEIVERS, &echo->sink);
}

static inline bool echo_parse(ask_address *address, const struct frame *frame) {
  if (frame->header.type != FRAME_PROBE_ACK || frame->body_size < ECHO_SIZE)
    return false;
  uint16_t kind = load_be16(frame->body + PROBE_SIZE);
  if (kind != ADDRESS_LOCAL && kind != ADDRESS_IPV4 && kind != ADDRESS_IPV6)
    return false;
  *address = (ask_address){.kind = (uint8_t)kind, .port = load_be16(frame->body + PROBE_SIZE + 2)};
  memcpy(address->ip, frame->body + PROBE_SIZE + 4, sizeof address->ip);
  return true;
}

/* A rank in a switch's process has no address but the switch's, which others know as `its_switch`.
 */
static inline ask_address address_from_afar(ask_address address, const ask_address *its_switch) {
  return address.kind == ADDRESS_LOCAL ? *its_switch : address;
}

#endif
