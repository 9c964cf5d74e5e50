/* Runs the checks of a switch on the caller's thread, inside a context. */
#include "conform/conform.h"

#include "api/context_switch.h"
#include "api/shared_context.h"

#include <stdio.h>

enum { DEFAULT_FRAMES = 5000 };

struct caller {
  struct trial_host host;
  ask_context *context;
  ask_check_fn *on_check;
  void *user;
  pthread_cond_t changed;
  bool is_woken;
};

static void wait_for_node(struct trial_host *host) {
  struct caller *caller = CONTAINER_OF(host, struct caller, host);
  caller->is_woken = false;
  context_leave(caller->context);
  context_enter(caller->context);
  if (!caller->is_woken)
    context_wait(caller->context, &caller->changed);
}

static void wake_caller(struct trial_host *host) {
  struct caller *caller = CONTAINER_OF(host, struct caller, host);
  caller->is_woken = true;
  pthread_cond_signal(&caller->changed);
}

static void report(struct trial_host *host, const ask_check *check) {
  struct caller *caller = CONTAINER_OF(host, struct caller, host);
  context_leave(caller->context);
  if (caller->on_check)
    caller->on_check(caller->user, check);
  context_enter(caller->context);
}

static void run(ask_context *context, const ask_conform_options *options, struct failure *failure) {
  ask_task_options as_receiver = {.role = ASK_ROLE_RECEIVER,
                                  .switch_address = options->switch_address,
                                  .layout = options->layout,
                                  .timeout_ms = options->timeout_ms};
  struct task_settings settings;
  if (task_settings_read(&settings, &as_receiver, true, failure))
    return;
  const struct receiver_config *receiver = &settings.receiver;
  struct trial_config config = {receiver->lease.controller,
                                context->choice,
                                receiver->lease.layout,
                                receiver->party.timeout,
                                options->seed,
                                options->frames ? options->frames : DEFAULT_FRAMES};
  struct caller caller = {.host = {wait_for_node, wake_caller, report},
                          .context = context,
                          .on_check = options->on_check,
                          .user = options->user};
  pthread_cond_init(&caller.changed, NULL);
  context_enter(context);
  if (config.controller.count || !context_start_switch(context, NULL, failure))
    conform(&context->loop.node, &caller.host, &config, failure);
  context_leave(context);
  pthread_cond_destroy(&caller.changed);
}

int ask_conform(const ask_conform_options *given, char *error, size_t error_size) {
  struct failure failure = {0};
  ask_conform_options options;
  if (!sized_read(&options, sizeof options, given, "ask_conform_options", &failure)) {
    ask_context *context = context_take(options.context, &failure);
    if (context)
      run(context, &options, &failure);
    if (context && !options.context)
      shared_context_release(context);
  }
  if (error)
    snprintf(error, error_size, "%s", failure.message);
  return failure.status;
}
