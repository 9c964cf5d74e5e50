/* A backend built outside the tree: the softswitch behind a link that loses frames both ways.
 * Results stay exact, and ASK_LOG=info shows the losses:
 *
 *   ASK_BACKEND=./lossy.so ASK_LOG=info ask wordcount FILE
 */
#include <ask/backend.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LOSS_PERCENT = 3, SEED = 2023 };

typedef struct lossy {
  const ask_backend *inner;
  void *inner_instance;
  ask_log_fn *log;
  void *log_user;
  uint64_t random_state;
  uint64_t lost_inbound;
  uint64_t lost_outbound;
  ask_frame *survivors; /* The frames given to send() are not ours to rearrange. */
  size_t survivor_capacity;
} lossy;

static bool draw_loss(lossy *self) {
  self->random_state = self->random_state * 6364136223846793005u + 1442695040888963407u;
  return (self->random_state >> 33) % 100 < LOSS_PERCENT;
}

/* `kept` may be `frames` itself. */
static size_t keep_survivors(lossy *self, const ask_frame *frames, size_t count, ask_frame *kept) {
  size_t kept_count = 0;
  for (size_t i = 0; i < count; i++) {
    if (!draw_loss(self))
      kept[kept_count++] = frames[i];
  }
  return kept_count;
}

static int lossy_open(void **instance, const ask_backend_config *config) {
  const ask_backend *inner = config->builtin("softswitch");
  if (!inner) {
    snprintf(config->error, config->error_size, "this libask has no softswitch to wrap");
    return ASK_ERROR_BACKEND;
  }
  lossy *self = malloc(sizeof *self);
  if (!self) {
    snprintf(config->error, config->error_size, "out of memory");
    return ASK_ERROR_MEMORY;
  }
  *self = (lossy){
      .inner = inner, .log = config->log, .log_user = config->log_user, .random_state = SEED};
  int status = inner->open(&self->inner_instance, config);
  if (status != ASK_OK) {
    free(self);
    return status;
  }
  *instance = self;
  return ASK_OK;
}

static void lossy_close(void *instance) {
  lossy *self = instance;
  char message[96];
  snprintf(message, sizeof message, "lossy: lost %" PRIu64 " frames in and %" PRIu64 " out",
           self->lost_inbound, self->lost_outbound);
  self->log(self->log_user, ASK_LOG_INFO, message);
  self->inner->close(self->inner_instance);
  free(self->survivors);
  free(self);
}

static void lossy_capabilities(void *instance, ask_capabilities *capabilities) {
  lossy *self = instance;
  self->inner->capabilities(self->inner_instance, capabilities);
}

static int lossy_lease(void *instance, ask_lease *lease) {
  lossy *self = instance;
  return self->inner->lease(self->inner_instance, lease);
}

static void lossy_release(void *instance, uint32_t index) {
  lossy *self = instance;
  self->inner->release(self->inner_instance, index);
}

static int lossy_grant(void *instance, ask_channel *channel) {
  lossy *self = instance;
  return self->inner->grant(self->inner_instance, channel);
}

static void lossy_revoke(void *instance, uint32_t index) {
  lossy *self = instance;
  self->inner->revoke(self->inner_instance, index);
}

static void lossy_send(void *instance, const ask_frame *frames, size_t count) {
  lossy *self = instance;
  if (count > self->survivor_capacity) {
    free(self->survivors);
    self->survivors = calloc(count, sizeof *self->survivors);
    self->survivor_capacity = self->survivors ? count : 0;
  }
  /* Without memory the frames are lost like any others, and sent again. */
  size_t kept = self->survivors ? keep_survivors(self, frames, count, self->survivors) : 0;
  self->lost_inbound += count - kept;
  if (kept > 0)
    self->inner->send(self->inner_instance, self->survivors, kept);
}

static size_t lossy_receive(void *instance, ask_frame *frames, size_t capacity) {
  lossy *self = instance;
  size_t count, kept;
  /* 0 would mean that the switch is empty, so a batch that is lost whole is followed by the next.
   * A batch with survivors is not topped up: another call would end the life of their data. */
  do {
    count = self->inner->receive(self->inner_instance, frames, capacity);
    kept = keep_survivors(self, frames, count, frames);
    self->lost_outbound += count - kept;
  } while (count > 0 && kept == 0);
  return kept;
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = {
      .size = sizeof backend,
      .name = "lossy",
      .open = lossy_open,
      .close = lossy_close,
      .capabilities = lossy_capabilities,
      .lease = lossy_lease,
      .release = lossy_release,
      .grant = lossy_grant,
      .revoke = lossy_revoke,
      .send = lossy_send,
      .receive = lossy_receive,
  };
  return &backend;
}
