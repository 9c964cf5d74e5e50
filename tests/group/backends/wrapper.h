/* For a module that is the softswitch but for its capabilities, send, receive and open_pool. */
#ifndef ASK_TESTS_GROUP_BACKENDS_WRAPPER_H
#define ASK_TESTS_GROUP_BACKENDS_WRAPPER_H

#include <ask/backend.h>

static const ask_backend *inner;

static int wrapper_open(void **instance, const ask_backend_config *config) {
  inner = config->builtin("softswitch");
  return inner->open(instance, config);
}

static void wrapper_close(void *instance) {
  inner->close(instance);
}

static int wrapper_lease(void *instance, ask_lease *lease) {
  return inner->lease(instance, lease);
}

static void wrapper_release(void *instance, uint32_t index) {
  inner->release(instance, index);
}

static int wrapper_grant(void *instance, ask_channel *channel) {
  return inner->grant(instance, channel);
}

static void wrapper_revoke(void *instance, uint32_t index) {
  inner->revoke(instance, index);
}

static void wrapper_close_pool(void *instance, uint64_t generation) {
  inner->close_pool(instance, generation);
}

#define WRAPPER(prefix)                                                                            \
  {                                                                                                \
    .size = sizeof(ask_backend), .name = #prefix, .open = wrapper_open, .close = wrapper_close,    \
    .capabilities = prefix##_capabilities, .lease = wrapper_lease, .release = wrapper_release,     \
    .grant = wrapper_grant, .revoke = wrapper_revoke, .send = prefix##_send,                       \
    .receive = prefix##_receive, .open_pool = prefix##_open_pool, .close_pool = wrapper_close_pool \
  }

#endif
