#include "core/net/node.h"

#include "core/base/text.h"
#include "core/net/sealer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAME_BATCH = 64, USUAL_PEERS = 2, OPENED_BYTES = 4 * MAX_FRAME_SIZE };

struct sealing {
  struct sealer sealer;
  uint8_t opened[OPENED_BYTES]; /* The frames of a batch, once decrypted. */
};

/* Frames on their way to the node's own switch. */
struct batch {
  size_t count, opened_size;
  ask_frame frames[FRAME_BATCH];
};

size_t node_seal_size(const struct node *node, uint64_t token) {
  return node->sealing && !(token & TOKEN_CLEAR) ? SEAL_SIZE : 0;
}

static uint8_t *room_for(struct node *node, const struct frame *frame, const ask_address *to,
                         size_t size) {
  bool is_probe = frame->header.type == FRAME_PROBE || frame->header.type == FRAME_PROBE_ACK ||
                  frame->header.type == FRAME_ATTACH;
  return size > MAX_FRAME_SIZE ? NULL : node->host->frame_room(node->user, to, size, is_probe);
}

static void emit(void *user, const ask_address *to, const uint8_t *data, size_t size) {
  struct node *node = user;
  if (to->kind == ADDRESS_LOCAL && to->socket) {
    node->tunnel(node, to, data, size);
    return;
  }
  if (to->kind == ADDRESS_LOCAL) {
    frame_queue_push(&node->local_frames, to, data, size);
    return;
  }
  struct frame frame;
  if (!frame_parse(&frame, data, size))
    return;
  size_t seal_size = node_seal_size(node, frame.header.generation);
  uint8_t *out = room_for(node, &frame, to, HEADER_SIZE + frame.body_size + seal_size);
  if (out && seal_size)
    sealer_seal(&node->sealing->sealer, out, &frame, to);
  else if (out)
    frame_set_checksum(memcpy(out, data, HEADER_SIZE + frame.body_size));
}

void node_init(struct node *node, const struct node_host *host, void *user,
               ask_log_level log_level) {
  *node = (struct node){.host = host, .user = user, .log_level = log_level};
  node->builder.emit = emit;
  node->builder.user = node;
}

bool node_use_key(struct node *node, const uint8_t *secret, bool has_aes) {
  if ((node->sealing = malloc(sizeof *node->sealing)))
    sealer_init(&node->sealing->sealer, secret, node->host->random(node->user), has_aes);
  return node->sealing != NULL;
}

const uint8_t *node_secret(const struct node *node) {
  return node->sealing ? node->sealing->sealer.secret : NULL;
}

bool node_prepare_local_frames(struct node *node) {
  return frame_queue_prepare(&node->local_frames) &&
         frame_queue_prepare(&node->local_frames_in_hand);
}

void node_free(struct node *node) {
  frame_queue_free(&node->local_frames);
  frame_queue_free(&node->local_frames_in_hand);
  if (node->sealing)
    sealer_wipe(&node->sealing->sealer);
  free(node->sealing);
}

void node_add_role(struct node *node, struct role *role) {
  DL_PREPEND(node->roles, role);
}

void node_remove_role(struct node *node, struct role *role) {
  DL_DELETE(node->roles, role);
}

static struct sink *find_sink(struct node *node, enum sink_side side, uint64_t generation) {
  struct sink *sink;
  HASH_FIND(hh, node->sinks[side], &generation, sizeof generation, sink);
  return sink;
}

bool node_add_sink(struct node *node, enum sink_side side, struct sink *sink) {
  sink->origins = NULL;
  sink->hh.tbl = NULL;
  if (!node_seal_size(node, sink->generation) ||
      origins_reserve(&sink->origins, MAX(sink->peers, USUAL_PEERS)))
    HASH_ADD(hh, node->sinks[side], generation, sizeof sink->generation, sink);
  if (!HASH_ADDED(sink))
    origins_free(&sink->origins);
  return HASH_ADDED(sink);
}

bool node_has_sink(struct node *node, enum sink_side side, uint64_t generation) {
  return find_sink(node, side, generation) != NULL;
}

void node_remove_sink(struct node *node, enum sink_side side, struct sink *sink) {
  if (!HASH_ADDED(sink))
    return;
  HASH_DEL(node->sinks[side], sink);
  sink->hh.tbl = NULL;
  origins_free(&sink->origins);
}

uint64_t node_new_generation(struct node *node) {
  for (;;) {
    uint64_t generation = node->host->random(node->user) >> 2;
    if (generation && !find_sink(node, SINKS_OF_RECEIVERS, generation) &&
        !find_sink(node, SINKS_OF_SWITCH, generation))
      return generation;
  }
}

static struct sink *find_hosts_sink(struct node *node, const struct header *header) {
  bool to_sender = frame_ends_at_sender(header->type);
  struct sink *sink =
      find_sink(node, to_sender ? SINKS_OF_SENDERS : SINKS_OF_RECEIVERS, header->generation);
  MARK_IF(!sink, "node: frame of an ended task or channel");
  return sink;
}

static void forward(struct node *node, const ask_frame *out, const struct frame *frame) {
  if (out->peer.kind == ADDRESS_LOCAL && !out->peer.socket) {
    struct sink *sink = find_hosts_sink(node, &frame->header);
    if (sink)
      sink->on_frame(sink, frame, &out->peer);
  } else if (node->own_switch->seals && (frame->header.flags & FLAG_SEALED)) {
    uint8_t *room = room_for(node, frame, &out->peer, out->size);
    if (room)
      memcpy(room, out->data, out->size);
  } else {
    emit(node, &out->peer, out->data, out->size);
  }
}

void node_forward(struct node *node, const ask_frame *frames, size_t count) {
  struct frame frame;
  for (const ask_frame *out = frames; out < frames + count; out++)
    if (frame_parse(&frame, out->data, out->size))
      forward(node, out, &frame);
}

static void flush_batch(struct node *node, struct batch *batch) {
  if (batch->count)
    node->own_switch->on_frames(node->own_switch, batch->frames, batch->count);
  batch->count = batch->opened_size = 0;
}

/* Checks a frame from the network, and opens it if its token is a sealed one. */
static bool admit(struct node *node, const struct batch *batch, struct sink *sink, ask_frame *raw,
                  struct frame *frame) {
  if (raw->peer.kind == ADDRESS_LOCAL)
    return true;
  if (!node_seal_size(node, sink->generation)) {
    bool holds = frame_checksum_holds(raw->data);
    MARK_IF(!holds, "node: corrupt frame");
    return holds;
  }
  struct sealing *sealing = node->sealing;
  return sealer_open(&sealing->sealer, &sink->origins, sealing->opened + batch->opened_size, raw,
                     frame);
}

static void take_for_switch(struct node *node, struct batch *batch, struct sink *token,
                            ask_frame *raw, struct frame *frame) {
  const uint8_t *as_it_came = raw->data;
  bool stays_sealed = node->own_switch->seals && node_seal_size(node, token->generation);
  if (!stays_sealed && !admit(node, batch, token, raw, frame))
    return;
  batch->opened_size += raw->data == as_it_came ? 0 : raw->size;
  batch->frames[batch->count++] = *raw;
  if (batch->count == FRAME_BATCH || batch->opened_size > OPENED_BYTES - MAX_FRAME_SIZE)
    flush_batch(node, batch);
}

/* `ask conform` sends a channel's frames to the controller, and wants to see what a switch on the
 * way made of them. The node's own frames come back only if someone reflects them. */
static void return_to_origin(struct node *node, const struct batch *batch, struct sink *token,
                             ask_frame *raw, struct frame *frame) {
  if ((frame->header.flags & FLAG_RETURNED) || raw->peer.kind == ADDRESS_LOCAL ||
      (node->sealing && sealer_made(&node->sealing->sealer, frame)) ||
      !admit(node, batch, token, raw, frame))
    return;
  frame->header.flags |= FLAG_RETURNED;
  memcpy(node_frame(node, &frame->header, &raw->peer, frame->body_size), frame->body,
         frame->body_size);
  frame_builder_flush(&node->builder);
}

/* A frame with a token of this node's switch goes through the switch before any host sees it. */
static void take_frame(struct node *node, struct batch *batch, ask_frame raw) {
  struct frame frame;
  if (!frame_parse(&frame, raw.data, raw.size))
    return;
  struct sink *token = find_sink(node, SINKS_OF_SWITCH, frame.header.generation), *sink;
  if (token && !(frame.header.flags & FLAG_STAMPED)) {
    take_for_switch(node, batch, token, &raw, &frame);
  } else if ((sink = find_hosts_sink(node, &frame.header))) {
    if (!admit(node, batch, sink, &raw, &frame))
      return;
    if (raw.congested && !frame_ends_at_sender(frame.header.type))
      frame.header.flags |= FLAG_CONGESTED;
    sink->on_frame(sink, &frame, &raw.peer);
  } else if (token) {
    return_to_origin(node, batch, token, &raw, &frame);
  }
}

void node_on_frames(struct node *node, const ask_frame *frames, size_t count) {
  struct batch batch;
  batch.count = batch.opened_size = 0;
  for (size_t i = 0; i < count; i++)
    take_frame(node, &batch, frames[i]);
  flush_batch(node, &batch);
  frame_builder_flush(&node->builder);
}

static bool deliver_local_frames(struct node *node) {
  frame_builder_flush(&node->builder);
  if (frame_queue_empty(&node->local_frames))
    return false;
  struct frame_queue spare = node->local_frames_in_hand;
  node->local_frames_in_hand = node->local_frames;
  node->local_frames = spare;
  ask_frame frames[FRAME_BATCH];
  for (size_t count; (count = frame_queue_take(&node->local_frames_in_hand, frames, FRAME_BATCH));)
    node_on_frames(node, frames, count);
  return true;
}

uint64_t node_run(struct node *node) {
  for (bool busy = true; busy;) {
    busy = schedule_run(&node->schedule);
    busy |= deliver_local_frames(node);
  }
  return schedule_next_timer(&node->schedule);
}

uint8_t *node_frame(struct node *node, const struct header *header, const ask_address *to,
                    size_t body_size) {
  frame_builder_begin(&node->builder, header, to, HEADER_SIZE + body_size);
  return memset(frame_builder_append(&node->builder, body_size), 0, body_size);
}

void node_log(struct node *node, ask_log_level level, const char *format, ...) {
  if (level > node->log_level)
    return;
  char raw[2 * FAILURE_MESSAGE_SIZE], escaped[sizeof raw];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(raw, sizeof raw, format, arguments);
  va_end(arguments);
  text_escape(escaped, sizeof escaped, raw, strlen(raw));
  node->host->log(node->user, level, escaped);
}
