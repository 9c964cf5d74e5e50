#include "core/net/node.h"

#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum { FRAME_BATCH = 64 };

static void emit(void *user, const ask_address *to, const uint8_t *data, size_t size) {
  struct node *node = user;
  if (to->kind == ADDRESS_LOCAL) {
    frame_queue_push(&node->local_frames, to, data, size);
    return;
  }
  struct frame frame;
  if (!frame_parse(&frame, data, size))
    return;
  bool is_probe = frame.header.type == FRAME_PROBE || frame.header.type == FRAME_ATTACH;
  uint8_t *out = node->host->frame_room(node->user, to, size, is_probe);
  if (out)
    frame_seal(memcpy(out, data, size));
}

void node_init(struct node *node, const struct node_host *host, void *user,
               ask_log_level log_level) {
  *node = (struct node){.host = host, .user = user, .log_level = log_level};
  node->schedule.next_timer = NEVER;
  node->builder.emit = emit;
  node->builder.user = node;
}

bool node_prepare_local_frames(struct node *node) {
  return frame_queue_prepare(&node->local_frames) &&
         frame_queue_prepare(&node->local_frames_in_hand);
}

void node_free(struct node *node) {
  frame_queue_free(&node->local_frames);
  frame_queue_free(&node->local_frames_in_hand);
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
  HASH_ADD(hh, node->sinks[side], generation, sizeof sink->generation, sink);
  return HASH_ADDED(sink);
}

void node_remove_sink(struct node *node, enum sink_side side, struct sink *sink) {
  if (!HASH_ADDED(sink))
    return;
  HASH_DEL(node->sinks[side], sink);
  sink->hh.tbl = NULL;
}

uint64_t node_new_generation(struct node *node) {
  for (;;) {
    uint64_t generation = node->host->random(node->user);
    if (generation && !find_sink(node, SINKS_OF_RECEIVERS, generation) &&
        !find_sink(node, SINKS_OF_SWITCH, generation))
      return generation;
  }
}

/* `ask conform` sends a channel's frames to the controller, and wants to see what a switch on the
 * way made of them. */
static void return_to_origin(struct node *node, const struct frame *frame,
                             const ask_address *from) {
  struct header header = frame->header;
  if ((header.flags & (FLAG_STAMPED | FLAG_RETURNED)) != FLAG_STAMPED ||
      from->kind == ADDRESS_LOCAL || !find_sink(node, SINKS_OF_SWITCH, header.generation))
    return;
  header.flags |= FLAG_RETURNED;
  memcpy(node_frame(node, &header, from, frame->body_size), frame->body, frame->body_size);
  frame_builder_flush(&node->builder);
}

static void deliver_to_host(struct node *node, const struct frame *frame, const ask_address *from) {
  bool to_sender = frame_goes_to_sender(frame->header.type);
  struct sink *sink =
      find_sink(node, to_sender ? SINKS_OF_SENDERS : SINKS_OF_RECEIVERS, frame->header.generation);
  MARK_IF(!sink, "node: frame of an ended task or channel");
  if (sink)
    sink->on_frame(sink, frame, from);
  else
    return_to_origin(node, frame, from);
}

void node_forward(struct node *node, const ask_frame *frames, size_t count) {
  for (const ask_frame *out = frames; out < frames + count; out++) {
    struct frame frame;
    if (out->peer.kind != ADDRESS_LOCAL)
      emit(node, &out->peer, out->data, out->size);
    else if (frame_parse(&frame, out->data, out->size))
      deliver_to_host(node, &frame, &out->peer);
  }
}

/* A frame with a token of this node's switch goes through the switch before any host sees it. */
void node_on_frames(struct node *node, const ask_frame *frames, size_t count) {
  ask_frame for_switch[FRAME_BATCH];
  size_t gathered = 0;
  for (const ask_frame *raw = frames; raw < frames + count; raw++) {
    struct frame frame;
    if (!frame_parse(&frame, raw->data, raw->size) ||
        (raw->peer.kind != ADDRESS_LOCAL && !frame_checksum_holds(raw->data))) {
      MARK("node: corrupt frame");
      continue;
    }
    if (!(frame.header.flags & FLAG_STAMPED) &&
        find_sink(node, SINKS_OF_SWITCH, frame.header.generation)) {
      for_switch[gathered++] = *raw;
    } else {
      if (raw->congested && !frame_goes_to_sender(frame.header.type))
        frame.header.flags |= FLAG_CONGESTED;
      deliver_to_host(node, &frame, &raw->peer);
    }
    if (gathered == FRAME_BATCH) {
      node->own_switch->on_frames(node->own_switch, for_switch, gathered);
      gathered = 0;
    }
  }
  if (gathered)
    node->own_switch->on_frames(node->own_switch, for_switch, gathered);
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
  return node->schedule.next_timer;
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
