/* The baseline: a backend with no cells, so that every tuple goes to the receiver. */
#include <ask/backend.h>

static int none_open(void **instance, const ask_backend_config *config) {
  (void)config;
  *instance = NULL;
  return ASK_OK;
}

static void none_close(void *instance) {
  (void)instance;
}

static void none_capabilities(void *instance, ask_capabilities *capabilities) {
  (void)instance;
  capabilities->cells = 0;
}

const ask_backend none_backend = {
    .size = sizeof(ask_backend),
    .name = "none",
    .open = none_open,
    .close = none_close,
    .capabilities = none_capabilities,
};
