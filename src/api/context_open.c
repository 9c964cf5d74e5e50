/* Puts a context together, and takes it apart. */
#include "api/context_switch.h"
#include "io/host.h"
#include "io/system/forks.h"
#include "io/system/stderr_log.h"

#include <stdlib.h>
#include <unistd.h>

/* A backend whose transport carries this host's frames is at work whatever the switch is. */
static struct backend_choice choice_of(const ask_context *context) {
  const struct loaded_backend *backend = &context->backend;
  if (context->is_auto || backend->transport_instance)
    return (struct backend_choice){0};
  return backend->table.lease ? (struct backend_choice){.required = backend->table.name}
                              : (struct backend_choice){.avoids_switch = true};
}

static int set_up(ask_context *context, const ask_context_options *given) {
  struct failure *failure = &context->failure;
  ask_context_options options;
  struct context_settings settings;
  if (sodium_init() < 0)
    return fail(failure, ASK_ERROR_SYSTEM, "cannot initialise libsodium");
  if (OPTIONS_READ(&options, given, ask_context_options, failure) ||
      context_settings_read(&settings, &options, failure))
    return failure->status;
  struct loop *loop = &context->loop;
  context->loader = settings.loader;
  context->has_loop = true;
  loop->log = options.log ? options.log : log_to_stderr;
  loop->log_user = options.log_user;
  loop->insecure = settings.insecure;
  loop->secret = settings.secret;
  sodium_memzero(&settings.secret, sizeof settings.secret);

  if (host_open(loop, settings.log_level, failure) ||
      backend_load(&context->backend, settings.backend ? settings.backend : "softswitch", failure))
    return failure->status;
  loop->node.hash_longs = settings.loader->hash_longs;
  context->is_auto = !settings.backend;
  if (settings.device && !(context->device = strdup(settings.device)))
    return fail_no_memory(failure);
  if (interfaces_read(&context->interfaces, failure) ||
      kernels_load(&context->kernels, settings.kernels, failure))
    return failure->status;
  roles_init(&context->roles, &loop->node, &context->backend.table, kernels_of(&context->kernels));
  if (context_start_transport(context, failure))
    return failure->status;
  context->choice = choice_of(context);
  return context_start(context, !options.no_thread);
}

int ask_context_open(ask_context **out, const ask_context_options *options) {
  ask_context *context = *out = calloc(1, sizeof *context);
  if (!context)
    return ASK_ERROR_MEMORY;
  prepare_for_forks();
  context->pid = getpid();
  context->thread_epoll_fd = context->driver.nudge_fd = -1;
  pthread_mutex_init(&context->lock, NULL);
  pollers_init(&context->pollers);
  return set_up(context, options);
}

void ask_context_close(ask_context *context) {
  if (!context || context_is_foreign(context))
    return;
  context_stop(context);
  controller_stop_serving(&context->roles.controller);
  context_stop_switch(context);
  pollers_free(&context->pollers);
  if (context->has_loop)
    host_close(&context->loop);
  backend_unload(&context->backend);
  kernels_unload(&context->kernels);
  pthread_mutex_destroy(&context->lock);
  free(context->device);
  free(context->interfaces.names);
  free(context);
}
