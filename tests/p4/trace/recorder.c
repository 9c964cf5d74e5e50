/* The bmv2 backend, writing each call and frame to the file that TRACE_FILE names. */
#include "trace.h"

#include <stdlib.h>

static const ask_backend *inner;
static FILE *trace;

static void recorder_close(void *instance) {
  inner->close(instance);
  fclose(trace);
}

/* The backend has put its note into the token by the time it is written. */
static int recorder_lease(void *instance, ask_lease *lease) {
  int status = inner->lease(instance, lease);
  fprintf(trace, LEASE_LINE, lease->index, lease->generation, lease->cells);
  return status;
}

static void recorder_release(void *instance, uint32_t index) {
  inner->release(instance, index);
  fprintf(trace, RELEASE_LINE, index);
}

static int recorder_grant(void *instance, ask_channel *channel) {
  int status = inner->grant(instance, channel);
  fprintf(trace, GRANT_LINE, channel->index, channel->generation, channel->lease);
  return status;
}

static void recorder_revoke(void *instance, uint32_t index) {
  inner->revoke(instance, index);
  fprintf(trace, REVOKE_LINE, index);
}

static void recorder_send(void *instance, const ask_frame *frames, size_t count) {
  write_frames(trace, "in", frames, count);
  inner->send(instance, frames, count);
}

static size_t recorder_receive(void *instance, ask_frame *frames, size_t capacity) {
  size_t count = inner->receive(instance, frames, capacity);
  write_frames(trace, "out", frames, count);
  return count;
}

static int recorder_open(void **instance, const ask_backend_config *config) {
  const char *path = getenv("TRACE_FILE");
  if (!path || !(trace = fopen(path, "we"))) {
    snprintf(config->error, config->error_size, "cannot write to TRACE_FILE");
    return ASK_ERROR_BACKEND;
  }
  inner = config->builtin("bmv2");
  return inner->open(instance, config);
}

static void recorder_capabilities(void *instance, ask_capabilities *capabilities) {
  inner->capabilities(instance, capabilities);
}

static int recorder_descriptor(void *instance) {
  return inner->descriptor(instance);
}

static size_t recorder_backlog(void *instance) {
  return inner->backlog(instance);
}

const ask_backend *ask_backend_v1(void) {
  static const ask_backend backend = {.size = sizeof backend,
                                      .name = "bmv2, recorded",
                                      .open = recorder_open,
                                      .close = recorder_close,
                                      .capabilities = recorder_capabilities,
                                      .lease = recorder_lease,
                                      .release = recorder_release,
                                      .grant = recorder_grant,
                                      .revoke = recorder_revoke,
                                      .send = recorder_send,
                                      .receive = recorder_receive,
                                      .descriptor = recorder_descriptor,
                                      .backlog = recorder_backlog};
  return &backend;
}
