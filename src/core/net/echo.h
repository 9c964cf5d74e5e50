/* Answers probes with frames of their own size, since a path may carry less one way. */
#ifndef ASK_NET_ECHO_H
#define ASK_NET_ECHO_H

#include "core/net/node.h"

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
  header.flags = header.flags & FLAG_STAMPED ? FLAG_CROSSED : 0;
  memcpy(node_frame(node, &header, from, frame->body_size), frame->body, PROBE_SIZE);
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

#endif
