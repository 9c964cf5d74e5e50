/* Stands in where the build had no clang or libbpf. Its tasks can still use an `ask switch`. */
#include <ask/backend.h>
#include <stdio.h>

static int absent_open(void **instance, const ask_backend_config *config) {
  (void)instance;
  snprintf(config->error, config->error_size,
           "this libask was built without it: install clang and libbpf-dev, and build again");
  return ASK_ERROR_BACKEND;
}

static int absent_lease(void *instance, ask_lease *terms) {
  (void)instance;
  (void)terms;
  return ASK_ERROR_BACKEND;
}

const ask_backend xdp_backend = {
    .size = sizeof(ask_backend), .name = "xdp", .open = absent_open, .lease = absent_lease};
