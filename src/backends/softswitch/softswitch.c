/* The pipeline behind the backend ABI. A lease's cells take memory only while it lasts. */
#include "backends/softswitch/pipeline.h"
#include "backends/softswitch/pools.h"
#include "core/wire/frame_queue.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_CELLS = 1 << 20 };

struct softswitch {
  uint32_t cells;
  struct frame_queue out;
  struct pipeline pipeline;
  struct pools pools;
};

static void emit(void *user, const ask_address *to, const uint8_t *data, size_t size) {
  frame_queue_push(&((struct softswitch *)user)->out, to, data, size);
}

static int softswitch_open(void **instance, const ask_backend_config *config) {
  if (config->interface_count) {
    snprintf(config->error, config->error_size,
             "it is a hop that frames are addressed to, and attaches to no interface");
    return ASK_ERROR_BACKEND;
  }
  struct softswitch *self = *instance = calloc(1, sizeof *self);
  if (!self) {
    snprintf(config->error, config->error_size, "out of memory");
    return ASK_ERROR_MEMORY;
  }
  self->cells = config->cells ? config->cells : DEFAULT_CELLS;
  self->pools = (struct pools){{config->kernels, config->kernel_count}, .threads = config->threads};
  self->pipeline.onward.emit = self->pipeline.back.emit = emit;
  self->pipeline.onward.user = self->pipeline.back.user = self;
  return ASK_OK;
}

static void softswitch_close(void *instance) {
  frame_queue_free(&((struct softswitch *)instance)->out);
  free(instance);
}

static void softswitch_capabilities(void *instance, ask_capabilities *capabilities) {
  capabilities->cells = ((struct softswitch *)instance)->cells;
  capabilities->channels = PIPELINE_CHANNELS;
  capabilities->leases = PIPELINE_LEASES;
  capabilities->operators = 1U << ASK_OP_SUM | 1U << ASK_OP_MIN | 1U << ASK_OP_MAX;
  capabilities->any_layout = true;
  capabilities->full_pools = true;
}

static struct pipeline *pipeline_of(void *instance) {
  return &((struct softswitch *)instance)->pipeline;
}

static void softswitch_release(void *instance, uint32_t index) {
  struct pipeline_lease **lease = &pipeline_of(instance)->leases[index];
  arrays_free(&(*lease)->copies[0]);
  arrays_free(&(*lease)->copies[1]);
  free(*lease);
  *lease = NULL;
}

static int softswitch_lease(void *instance, ask_lease *terms) {
  struct pipeline_lease *lease = calloc(1, sizeof *lease);
  if (!lease)
    return ASK_ERROR_MEMORY;
  pipeline_of(instance)->leases[terms->index] = lease;
  lease->generation = terms->generation;
  lease->full_rows = terms->layout.full_rows;
  if (frame_queue_prepare(&((struct softswitch *)instance)->out) &&
      arrays_init(&lease->copies[0], terms) && arrays_init(&lease->copies[1], terms))
    return ASK_OK;
  softswitch_release(instance, terms->index);
  return ASK_ERROR_MEMORY;
}

static int softswitch_grant(void *instance, ask_channel *terms) {
  struct pipeline *pipeline = pipeline_of(instance);
  struct pipeline_channel *channel = malloc(sizeof *channel);
  if (!channel)
    return ASK_ERROR_MEMORY;
  *channel = (struct pipeline_channel){.generation = terms->generation,
                                       .lease = pipeline->leases[terms->lease],
                                       .max_seq = terms->first_seq - 1};
  pipeline->channels[terms->index] = channel;
  return ASK_OK;
}

static void softswitch_revoke(void *instance, uint32_t index) {
  free(pipeline_of(instance)->channels[index]);
  pipeline_of(instance)->channels[index] = NULL;
}

static void softswitch_send(void *instance, const ask_frame *frames, size_t count) {
  struct softswitch *self = instance;
  pipeline_process(&self->pipeline, frames, count);
  pools_process(&self->pools, frames, count, &self->pipeline.back);
}

static int softswitch_open_pool(void *instance, ask_pool *terms) {
  struct softswitch *self = instance;
  return frame_queue_prepare(&self->out) ? pools_add(&self->pools, terms) : ASK_ERROR_MEMORY;
}

static void softswitch_close_pool(void *instance, uint64_t generation) {
  pools_remove(&((struct softswitch *)instance)->pools, generation);
}

static size_t softswitch_receive(void *instance, ask_frame *frames, size_t capacity) {
  return frame_queue_take(&((struct softswitch *)instance)->out, frames, capacity);
}

const ask_backend softswitch_backend = {
    .size = sizeof(ask_backend),
    .name = "softswitch",
    .open = softswitch_open,
    .close = softswitch_close,
    .capabilities = softswitch_capabilities,
    .lease = softswitch_lease,
    .release = softswitch_release,
    .grant = softswitch_grant,
    .revoke = softswitch_revoke,
    .send = softswitch_send,
    .receive = softswitch_receive,
    .open_pool = softswitch_open_pool,
    .close_pool = softswitch_close_pool,
};
