#include "conform/exchange.h"

#include "backends/builtin.h"

#include <stdlib.h>

/* For an answer before a fence is sent after it, and again once the fence is back. */
#define PATIENCE (500 * MILLISECOND)

struct ear {
  struct trial *trial;
  struct sink sink;
  enum sink_side side;
  struct ear *next;
};

/* A switch on the path lets by what it does not handle. A trial sends the stamped frames among
 * those with an epoch that no lease reaches. */
static bool is_untouched(const struct header *header) {
  return !(header->flags & FLAG_STAMPED) || header->epoch == UNREACHED_EPOCH;
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct trial *trial = CONTAINER_OF(sink, struct ear, sink)->trial;
  const struct header *header = &frame->header;
  uint32_t number = (uint32_t)trial->frames;
  if (is_untouched(header))
    return;
  if (header->type == FRAME_ATTACH && header->offered != number)
    probe_on_answer(&trial->path, frame, trial->node->now);
  else if (header->type == FRAME_PROBE && header->offered == ~number && trial->fence_is_out)
    trial->fence_is_out = false;
  else
    answers_add(&trial->got, frame, trial->layout);
  actor_wake(&trial->actor);
}

void trial_listen(struct trial *trial, uint64_t token) {
  for (enum sink_side side = SINKS_OF_SENDERS; side <= SINKS_OF_RECEIVERS; side++) {
    struct ear *ear = malloc(sizeof *ear);
    if (ear) {
      *ear = (struct ear){trial, {.generation = token, .on_frame = on_frame}, side, trial->ears};
      trial->ears = ear;
    }
    if (!ear || !node_add_sink(trial->node, side, &ear->sink))
      fail_no_memory(&trial->failure);
  }
}

void trial_stop_listening(struct trial *trial) {
  for (struct ear *ear; (ear = trial->ears); free(ear)) {
    node_remove_sink(trial->node, ear->side, &ear->sink);
    trial->ears = ear->next;
  }
  answers_clear(&trial->got);
}

static void ask_reference(struct trial *trial, const struct frame *frame) {
  uint8_t bytes[MAX_FRAME_SIZE];
  memcpy(bytes + HEADER_SIZE, frame->body, frame->body_size);
  ask_frame raw = {.data = bytes,
                   .size = (uint32_t)frame_write_header(bytes, &frame->header, frame->body_size),
                   .peer = LOCAL_ADDRESS};
  softswitch_backend.send(trial->reference, &raw, 1);
  answers_clear(&trial->expected);
  for (struct frame out; softswitch_backend.receive(trial->reference, &raw, 1);)
    if (frame_parse(&out, raw.data, raw.size))
      answers_add(&trial->expected, &out, trial->layout);
}

static void send_live(struct trial *trial, const struct frame *frame) {
  memcpy(node_frame(trial->node, &frame->header, &trial->path.to, frame->body_size), frame->body,
         frame->body_size);
  frame_builder_flush(&trial->node->builder);
}

/* A probe takes the longest way, so what was sent before it has come out once it is back. */
static void fence(struct trial *trial) {
  const struct trial_lease *home = trial->leases;
  uint64_t deadline = trial->node->now + trial->config.timeout;
  uint8_t body[SHORT_FRAME - HEADER_SIZE] = {0};
  store_be32(body, SHORT_FRAME);
  struct frame probe = {header_of_channel(home->channels, FRAME_PROBE), body, sizeof body};
  probe.header.offered = ~(uint32_t)trial->frames;
  trial->fence_is_out = true;
  send_live(trial, &probe);
  while (trial->fence_is_out && trial_wait(trial, deadline))
    continue;
  if (trial->fence_is_out)
    fail(&trial->failure, ASK_ERROR_SWITCH, "the switch at %s let no probe through for %g s",
         home->dial.where, seconds_of(trial->config.timeout));
}

static bool answers_come(struct trial *trial, uint64_t within) {
  uint64_t deadline = trial->node->now + within;
  while (trial->got.count < trial->expected.count)
    if (!trial_wait(trial, deadline))
      return false;
  return true;
}

static void await_answers(struct trial *trial) {
  if (!trial->leases->channels->grant.generation) {
    answers_come(trial, trial->config.timeout);
  } else if (!trial->expected.count || !answers_come(trial, PATIENCE)) {
    fence(trial);
    answers_come(trial, PATIENCE);
  }
}

/* The reference is asked for as much of the range as the live switch did, in one reply. */
static void follow_reply(struct trial *trial, const struct frame *sent) {
  const struct frame *reply = trial->got.items;
  uint32_t first = load_be32(sent->body), end = load_be32(sent->body + 4);
  uint32_t limit = load_be32(sent->body + 8);
  bool fits =
      trial->got.count && reply->body_size >= RANGE_SIZE && HEADER_SIZE + reply->body_size <= limit;
  uint32_t next = fits ? load_be32(reply->body + 4) : first;
  uint8_t range[RANGE_SIZE];
  memcpy(range, sent->body, RANGE_SIZE);
  if (next > first && next <= end) {
    store_be32(range + 4, next);
    store_be32(range + 8, MAX_FRAME_SIZE);
  }
  ask_reference(trial, &(struct frame){sent->header, range, RANGE_SIZE});
  if (sent->header.type == FRAME_CLEAR)
    store_be32(trial->expected.bodies + 8, limit);
}

void trial_exchange(struct trial *trial, struct header header, const uint8_t *body, size_t size) {
  if (!trial_goes_on(trial))
    return;
  header.offered = (uint32_t)++trial->frames;
  struct frame sent = {header, body, size}, asked = sent;
  bool may_stop_early =
      !trial->layout.full_rows && (header.type == FRAME_READ || header.type == FRAME_CLEAR);
  /* A read changes nothing, and tells whether a clear would be answered. */
  asked.header.type = may_stop_early ? FRAME_READ : header.type;
  ask_reference(trial, &asked);
  send_live(trial, &sent);
  await_answers(trial);
  if (may_stop_early && trial->expected.count)
    follow_reply(trial, &sent);
  if (answers_agree(&trial->expected, &trial->got, &sent, trial->layout, trial->difference) &&
      trial->got.count)
    memcpy(trial->reply, trial->got.items->body, trial->got.items->body_size);
  answers_clear(&trial->got);
}

void trial_probe(struct trial *trial, struct header header, size_t size) {
  uint8_t body[MAX_FRAME_SIZE] = {0};
  store_be32(body, (uint32_t)size);
  trial_exchange(trial, header, body, size - HEADER_SIZE);
}
