/* The softswitch as a stage of the bridge. The softswitch says what comes out of a frame, and the
 * packet that carried the frame says where that goes. */
#include "backends/dpdk/bridge.h"
#include "backends/dpdk/eal.h"
#include "backends/dpdk/polled_pools.h"
#include "backends/dpdk/seals.h"
#include "backends/dpdk/transport.h"
#include "backends/softswitch/pipeline.h"
#include "core/wire/frame_queue.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 64, OPENED_BYTES = 4 * MAX_FRAME_SIZE };

struct dpdk_switch {
  struct stage stage;
  const ask_backend *softswitch;
  void *registers; /* The softswitch's instance. */
  ask_log_fn *log;
  void *log_user;
  bool has_joined;
  struct frame_queue for_controller;
  uint64_t lease_tokens[PIPELINE_LEASES], channel_tokens[PIPELINE_CHANNELS];
  struct polled_pool *pools;
  struct seals *seals;
  uint8_t finished[MAX_FRAME_SIZE];

  /* Frames of one flow go through together, so that what is left of them shares datagrams. */
  struct {
    struct envelope envelope;
    bool is_to_sender;
    const struct polled_pool *pool;
    size_t count, opened_size;
    ask_frame frames[BATCH];
    uint8_t opened[OPENED_BYTES];
  } run;
};

static bool is_answer(const struct dpdk_switch *self, const ask_frame *out) {
  struct frame frame;
  return frame_parse(&frame, out->data, out->size) && !self->run.is_to_sender &&
         (frame_is_of_lease(frame.header.type) || frame_goes_to_sender(frame.header.type));
}

static void send_on(struct dpdk_switch *self, const struct envelope *envelope,
                    const ask_frame *out) {
  ask_frame finished = seals_finish(self->seals, self->finished, out, &envelope->to);
  if (finished.size)
    bridge_send_from_switch(envelope, &finished);
}

static void flush_run(struct stage *stage) {
  struct dpdk_switch *self = CONTAINER_OF(stage, struct dpdk_switch, stage);
  if (!self->run.count)
    return;
  self->softswitch->send(self->registers, self->run.frames, self->run.count);
  self->run.count = self->run.opened_size = 0;
  struct envelope back = envelope_of_answer(&self->run.envelope);
  ask_frame out[BATCH];
  for (size_t count; (count = self->softswitch->receive(self->registers, out, BATCH));)
    for (size_t i = 0; i < count; i++)
      send_on(self,
              self->run.pool             ? polled_pool_way_back(self->run.pool, &out[i])
              : is_answer(self, &out[i]) ? &back
                                         : &self->run.envelope,
              &out[i]);
}

static bool has_live_token(const struct dpdk_switch *self, const struct header *header) {
  bool is_of_lease = frame_is_of_lease(header->type);
  return header->generation &&
         header->index < (is_of_lease ? PIPELINE_LEASES : PIPELINE_CHANNELS) &&
         (is_of_lease ? self->lease_tokens : self->channel_tokens)[header->index] ==
             header->generation;
}

static bool has_room(const struct dpdk_switch *self) {
  return self->run.count < BATCH && self->run.opened_size <= OPENED_BYTES - MAX_FRAME_SIZE;
}

/* Adds it to the run, unless its seal does not hold. */
static bool gather(struct dpdk_switch *self, ask_frame *raw, struct frame *frame) {
  uint8_t *room = self->run.opened + self->run.opened_size;
  if (!seals_open(self->seals, room, raw, frame))
    return false;
  self->run.opened_size += raw->data == room ? raw->size : 0;
  self->run.frames[self->run.count++] = *raw;
  return true;
}

/* A frame whose seal does not hold ends here: the host behind has not seen what it repeats. */
static bool take_packet(struct stage *stage, const struct packet *packet, bool is_from_port) {
  (void)is_from_port;
  struct dpdk_switch *self = CONTAINER_OF(stage, struct dpdk_switch, stage);
  const struct header *header = &packet->frame.header;
  if (header->flags & FLAG_STAMPED)
    return false;
  struct polled_pool *pool = polled_pool_of(self->pools, header);
  if ((!pool && !has_live_token(self, header)) || (!self->seals && !packet_checksum_holds(packet)))
    return false;
  bool is_to_sender = frame_goes_to_sender(header->type);
  if (!has_room(self) || self->run.is_to_sender != is_to_sender || self->run.pool != pool ||
      memcmp(&self->run.envelope, &packet->envelope, sizeof packet->envelope) != 0)
    flush_run(stage);
  self->run.envelope = packet->envelope;
  self->run.is_to_sender = is_to_sender;
  self->run.pool = pool;
  ask_frame raw = packet->raw;
  struct frame frame = packet->frame;
  if (gather(self, &raw, &frame) && pool && address_equal(&raw.peer, &packet->raw.peer))
    polled_pool_note_way_back(pool, &frame, &packet->envelope);
  return true;
}

static struct dpdk_switch *enter(void *instance) {
  bridge_lock();
  return instance;
}

static void dpdk_close(void *instance) {
  struct dpdk_switch *self = instance;
  if (self->has_joined)
    bridge_leave(&self->stage);
  if (self->registers)
    self->softswitch->close(self->registers);
  while (self->pools)
    polled_pool_remove(&self->pools, self->pools->terms.generation);
  frame_queue_free(&self->for_controller);
  seals_free(self->seals);
  free(self);
}

static int join_bridge(struct dpdk_switch *self, const ask_backend_config *config) {
  self->stage = (struct stage){.kind = STAGE_SWITCH, .take = take_packet, .flush = flush_run};
  int status = ASK_OK;
  if (config->device || config->interface_count) {
    status = bridge_join(&self->stage, config);
    self->has_joined = status == ASK_OK;
  }
  if (status || (self->has_joined && bridge_has_path()))
    return status;
  snprintf(config->error, config->error_size,
           "it needs two ports to bridge: name them with --device (ASK_DEVICE) or --interface, or "
           "use the softswitch");
  return ASK_ERROR_BACKEND;
}

static int dpdk_open(void **instance, const ask_backend_config *config) {
  struct dpdk_switch *self = *instance = calloc(1, sizeof *self);
  if (!self || (config->frame_secret && !(self->seals = seals_new(config->frame_secret)))) {
    free(self);
    snprintf(config->error, config->error_size, "out of memory");
    return ASK_ERROR_MEMORY;
  }
  self->log = config->log;
  self->log_user = config->log_user;
  self->softswitch = config->builtin("softswitch");
  ask_backend_config inner = *config;
  inner.interface_count = 0;
  int status = self->softswitch->open(&self->registers, &inner);
  if (!status)
    status = join_bridge(self, config);
  if (status)
    dpdk_close(self);
  return status;
}

static void dpdk_capabilities(void *instance, ask_capabilities *capabilities) {
  struct dpdk_switch *self = instance;
  self->softswitch->capabilities(self->registers, capabilities);
  capabilities->on_path = capabilities->seals_frames = true;
  eal_pass_on_log(self->log, self->log_user);
}

static int dpdk_lease(void *instance, ask_lease *lease) {
  struct dpdk_switch *self = enter(instance);
  int status = seals_add(self->seals, lease->generation, 0)
                   ? self->softswitch->lease(self->registers, lease)
                   : ASK_ERROR_MEMORY;
  if (status)
    seals_remove(self->seals, lease->generation);
  self->lease_tokens[lease->index] = status ? 0 : lease->generation;
  bridge_unlock();
  return status;
}

static void dpdk_release(void *instance, uint32_t index) {
  struct dpdk_switch *self = enter(instance);
  self->softswitch->release(self->registers, index);
  seals_remove(self->seals, self->lease_tokens[index]);
  self->lease_tokens[index] = 0;
  bridge_unlock();
}

static int dpdk_grant(void *instance, ask_channel *channel) {
  struct dpdk_switch *self = enter(instance);
  int status = seals_add(self->seals, channel->generation, 0)
                   ? self->softswitch->grant(self->registers, channel)
                   : ASK_ERROR_MEMORY;
  if (status)
    seals_remove(self->seals, channel->generation);
  self->channel_tokens[channel->index] = status ? 0 : channel->generation;
  bridge_unlock();
  return status;
}

static void dpdk_revoke(void *instance, uint32_t index) {
  struct dpdk_switch *self = enter(instance);
  self->softswitch->revoke(self->registers, index);
  seals_remove(self->seals, self->channel_tokens[index]);
  self->channel_tokens[index] = 0;
  bridge_unlock();
}

static int dpdk_open_pool(void *instance, ask_pool *pool) {
  struct dpdk_switch *self = enter(instance);
  int status = seals_add(self->seals, pool->generation, pool->parent_answers)
                   ? self->softswitch->open_pool(self->registers, pool)
                   : ASK_ERROR_MEMORY;
  if (status)
    seals_remove(self->seals, pool->generation);
  else
    polled_pool_add(&self->pools, pool);
  bridge_unlock();
  return status;
}

static void dpdk_close_pool(void *instance, uint64_t generation) {
  struct dpdk_switch *self = enter(instance);
  self->softswitch->close_pool(self->registers, generation);
  seals_remove(self->seals, generation);
  polled_pool_remove(&self->pools, generation);
  bridge_unlock();
}

/* What comes out is set aside before the bridge's thread can find it. */
static void flush_for_controller(struct dpdk_switch *self) {
  self->softswitch->send(self->registers, self->run.frames, self->run.count);
  self->run.count = self->run.opened_size = 0;
  ask_frame out[BATCH];
  for (size_t count; (count = self->softswitch->receive(self->registers, out, BATCH));) {
    for (size_t i = 0; i < count; i++) {
      ask_frame finished = seals_finish(self->seals, self->finished, &out[i], &out[i].peer);
      frame_queue_push_frame(&self->for_controller, &finished);
    }
  }
}

/* The bridge's thread cannot answer a member whose frames come this way, so it lets go of the pool.
 * Whoever had the lock before has left the run empty. */
static void dpdk_send(void *instance, const ask_frame *frames, size_t count) {
  struct dpdk_switch *self = enter(instance);
  for (size_t i = 0; i < count; i++) {
    ask_frame raw = frames[i];
    struct frame frame;
    if (!has_room(self))
      flush_for_controller(self);
    if (frame_parse(&frame, raw.data, raw.size) && gather(self, &raw, &frame))
      polled_pool_remove(&self->pools, frame.header.generation);
  }
  flush_for_controller(self);
  bridge_unlock();
}

static size_t dpdk_receive(void *instance, ask_frame *frames, size_t capacity) {
  struct dpdk_switch *self = instance;
  return frame_queue_take(&self->for_controller, frames, capacity);
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = {
      .size = sizeof backend,
      .name = "dpdk",
      .open = dpdk_open,
      .close = dpdk_close,
      .capabilities = dpdk_capabilities,
      .lease = dpdk_lease,
      .release = dpdk_release,
      .grant = dpdk_grant,
      .revoke = dpdk_revoke,
      .send = dpdk_send,
      .receive = dpdk_receive,
      .transport = &dpdk_transport,
      .open_pool = dpdk_open_pool,
      .close_pool = dpdk_close_pool,
  };
  return &backend;
}
