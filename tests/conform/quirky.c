/* The softswitch with one quirk, which ASK_DEVICE names. Most are faults that `ask conform` must
 * find, and some are freedoms that it must allow. Quirks of rows assume full rows. */
#include "core/wire/frame.h"
#include "core/wire/frame_queue.h"

#include <stdlib.h>

enum { INDEXES = 8, FRAMES_BEFORE_SILENCE = 50 };

/* The token that the softswitch still has, for a user who has come after its own. */
struct alias {
  uint64_t outer, inner;
};

static const ask_backend *inner;
static char *quirk;
static struct frame_queue out;
static struct alias aliases[2][INDEXES];
static uint32_t epochs[INDEXES];

static bool has(const char *name) {
  return strcmp(quirk, name) == 0;
}

static bool stays_dirty(uint32_t channel) {
  return has("dirty-channel") && channel == 1;
}

/* A dirty channel points to its lease. */
static bool stays_leased(uint32_t lease) {
  return has("dirty-lease") || (has("dirty-channel") && lease == 0);
}

static int quirky_open(void **instance, const ask_backend_config *config) {
  inner = config->builtin("softswitch");
  quirk = strdup(config->device);
  return inner->open(instance, config);
}

static void quirky_close(void *instance) {
  for (uint32_t index = 0; index < INDEXES; index++) {
    if (stays_dirty(index) && aliases[0][index].inner)
      inner->revoke(instance, index);
    if (stays_leased(index) && aliases[1][index].inner)
      inner->release(instance, index);
  }
  inner->close(instance);
  frame_queue_free(&out);
  free(quirk);
}

static void quirky_capabilities(void *instance, ask_capabilities *capabilities) {
  inner->capabilities(instance, capabilities);
  if (has("sums-only"))
    capabilities->operators = 1U << ASK_OP_SUM;
  if (has("one-lease"))
    capabilities->leases = 1;
}

static bool reuses(struct alias *alias, uint64_t token, bool may) {
  bool does = may && alias->inner;
  *alias = (struct alias){token, does ? alias->inner : token};
  return does;
}

static int quirky_lease(void *instance, ask_lease *lease) {
  ask_lease terms = *lease;
  epochs[terms.index] = 0;
  if (has("min-is-max") && terms.op == ASK_OP_MIN)
    terms.op = ASK_OP_MAX;
  int status = reuses(&aliases[1][terms.index], terms.generation, stays_leased(terms.index))
                   ? ASK_OK
                   : inner->lease(instance, &terms);
  lease->layout.full_rows &= terms.op == ASK_OP_SUM || has("full-min");
  return status;
}

static void quirky_release(void *instance, uint32_t index) {
  if (!stays_leased(index))
    inner->release(instance, index);
}

static int quirky_grant(void *instance, ask_channel *channel) {
  return reuses(&aliases[0][channel->index], channel->generation, stays_dirty(channel->index))
             ? ASK_OK
             : inner->grant(instance, channel);
}

static void quirky_revoke(void *instance, uint32_t index) {
  if (!stays_dirty(index))
    inner->revoke(instance, index);
}

static struct alias *alias_of(const struct header *header) {
  return &aliases[frame_is_of_lease(header->type)][header->index % INDEXES];
}

/* Returns false to drop it. */
static bool bend_row(uint8_t *row, uint32_t epoch) {
  uint8_t *first_value = row + full_row_value_at(0), *second_part = row + full_row_key_at(17);
  if (has("any-epoch"))
    store_be32(row + ROW_EPOCH_AT, epoch);
  if (has("saturates") && (int32_t)load_be32(first_value) > 1 << 30)
    store_be32(first_value, 1 << 30);
  if (has("loose-pairs"))
    store_be32(second_part, load_be32(second_part) & ~1U);
  if (has("dead-array"))
    store_be32(row + full_row_value_at(13), 0);
  return !(has("no-seq-wrap") && load_be32(row + ROW_SEQ_AT) < WINDOW_SIZE);
}

static bool bend_input(struct header *header, uint8_t *body) {
  uint32_t epoch = epochs[header->index % INDEXES];
  if (has("short-index"))
    header->index &= 0xFF;
  if (header->generation == alias_of(header)->outer)
    header->generation = alias_of(header)->inner;
  if (has("late-clear") && header->type == FRAME_CLEAR)
    header->epoch = epoch;
  if (has("early-swap") && header->type == FRAME_SWAP && header->epoch > epoch)
    header->epoch = epoch + 1;
  if (has("other-framing") && (header->type == FRAME_READ || header->type == FRAME_CLEAR))
    store_be32(body + 4, MIN(load_be32(body + 4), load_be32(body) + 3));
  if (has("falls-silent") && header->offered > FRAMES_BEFORE_SILENCE &&
      header->type != FRAME_ATTACH)
    return false;
  return header->type != FRAME_FULL_ROW || bend_row(body, epochs[0]);
}

static void put_out(const ask_address *to, struct header header, const uint8_t *body, size_t size) {
  uint8_t bytes[MAX_FRAME_SIZE];
  if (frame_is_of_lease(header.type))
    epochs[header.index % INDEXES] = header.epoch;
  header.generation = alias_of(&header)->outer;
  memcpy(bytes + HEADER_SIZE, body, size);
  if (has("no-discards") && header.type == FRAME_READ &&
      load_be32(body + 8) == (READ_HAS_DISCARDED | 4))
    store64(bytes + HEADER_SIZE + RANGE_SIZE, 0);
  frame_queue_push(&out, to, bytes, frame_write_header(bytes, &header, size));
}

static void put_out_as_empty_rows(const ask_address *to, struct frame acks) {
  uint8_t rows[MAX_FRAME_SIZE] = {0};
  size_t size = 0;
  for (const uint8_t *ack = acks.body; ack < acks.body + acks.body_size; ack += ACK_SIZE)
    for (uint32_t bits = load_be32(ack + 4); bits; bits &= bits - 1, size += ROW_HEADER_SIZE) {
      store_be32(rows + size, load_be32(ack) + __builtin_ctz(bits));
      store_be32(rows + size + 4, 1);
    }
  acks.header.type = FRAME_ROWS;
  acks.header.flags &= ~FLAG_ABSORBED;
  put_out(to, acks.header, rows, size);
}

static void pass(void *instance, const ask_frame *raw) {
  uint8_t bytes[MAX_FRAME_SIZE];
  struct frame in, answer;
  if (!frame_parse(&in, memcpy(bytes, raw->data, MIN(raw->size, sizeof bytes)), raw->size) ||
      !bend_input(&in.header, bytes + HEADER_SIZE))
    return;
  ask_frame bent = {bytes, frame_write_header(bytes, &in.header, in.body_size), .peer = raw->peer};
  inner->send(instance, &bent, 1);
  size_t answers = 0;
  for (ask_frame each; inner->receive(instance, &each, 1); answers++) {
    frame_parse(&answer, each.data, each.size);
    bool is_absorbed = answer.header.flags & FLAG_ABSORBED;
    if (has("other-framing") && is_absorbed)
      put_out_as_empty_rows(&each.peer, answer);
    else if (!(has("no-probe-acks") && answer.header.type == FRAME_PROBE_ACK))
      put_out(&each.peer, answer.header, answer.body, answer.body_size);
    if (has("acks-twice") && is_absorbed)
      put_out(&each.peer, answer.header, answer.body, answer.body_size);
  }
  in.header.flags |= FLAG_STAMPED;
  if (has("forwards-stale") && !answers && in.header.type == FRAME_FULL_ROW)
    put_out(&raw->peer, in.header, in.body, in.body_size);
}

static void quirky_send(void *instance, const ask_frame *frames, size_t count) {
  for (size_t i = 0; i < count; i++)
    pass(instance, &frames[i]);
}

static size_t quirky_receive(void *instance, ask_frame *frames, size_t capacity) {
  (void)instance;
  return frame_queue_take(&out, frames, capacity);
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = {.size = sizeof backend,
                                      .name = "quirky",
                                      .open = quirky_open,
                                      .close = quirky_close,
                                      .capabilities = quirky_capabilities,
                                      .lease = quirky_lease,
                                      .release = quirky_release,
                                      .grant = quirky_grant,
                                      .revoke = quirky_revoke,
                                      .send = quirky_send,
                                      .receive = quirky_receive};
  return &backend;
}
