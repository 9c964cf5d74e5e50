#include "api/group.h"

#include "api/context_switch.h"
#include "api/group_settings.h"
#include "api/shared_context.h"
#include "io/sockets/resolve.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

void group_update_fd(const ask_group *group) {
  if (group->event_fd < 0)
    return;
  if (group->rank->dispatch.completed > group->calls_noticed || group->rank->stage == RANK_GONE)
    eventfd_write(group->event_fd, 1);
  else
    eventfd_read(group->event_fd, &(eventfd_t){0});
}

static void on_change(void *user) {
  ask_group *group = user;
  pthread_cond_broadcast(&group->changed);
  driver_nudge(group->context);
  group_update_fd(group);
}

int group_status(const ask_group *group) {
  if (!group)
    return ASK_ERROR_MEMORY;
  return group->context && context_is_foreign(group->context) ? ASK_ERROR_USAGE
                                                              : group->failure.status;
}

int group_fail(ask_group *group, const struct failure *why) {
  rank_fail(group->rank, why);
  loop_settle(&group->context->loop);
  return group->rank->failure.status;
}

static void open_rank(ask_group *group, const ask_group_options *options) {
  ask_context *context = group->context;
  struct failure *failure = &group->failure;
  struct rank_config config = {.backend = context->choice,
                               .kernels = kernels_of(&context->kernels),
                               .on_change = on_change,
                               .user = group};
  bool shares_memory = !read_flag(options->no_shared_memory, "ASK_NO_SHARED_MEMORY", failure);
  if (group_settings_read(&config, options, failure))
    return;
  bool hosts = config.terms.is_at_rank_0 ? options->rank == 0 : !config.coordinator.count;
  context_enter(context);
  if (hosts && !context_embed_switch(context, failure) && config.terms.is_at_rank_0 &&
      (group->listener = listener_acquire(&context->loop, &config.coordinator, failure)))
    config.coordinator = listener_endpoint(group->listener);
  if (!failure->status && config.terms.ranks > 1 && shares_memory &&
      bell_open(&group->bell, &context->loop))
    config.memory = &group->bell.memory;
  if (!failure->status && !(group->rank = rank_open(&context->loop.node, &config)))
    fail_no_memory(failure);
  context_leave(context);
}

static int await_stage(ask_group *group, enum rank_stage stage) {
  loop_settle(&group->context->loop);
  while (group->rank->stage < stage)
    context_wait(group->context, &group->changed);
  return group->rank->failure.status;
}

int ask_group_open(ask_group **out, const ask_group_options *given) {
  ask_group *group = *out = calloc(1, sizeof *group);
  if (!group)
    return ASK_ERROR_MEMORY;
  group->event_fd = -1;
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&group->changed, &monotonic);
  ask_group_options options;
  if (sized_read(&options, sizeof options, given, "ask_group_options", &group->failure))
    return group->failure.status;
  group->shares_context = !options.context;
  if ((group->context = context_take(options.context, &group->failure)))
    open_rank(group, &options);
  if (!group->rank || options.open_in_background)
    return group->failure.status;
  context_enter(group->context);
  int status = await_stage(group, RANK_WORKING);
  context_leave(group->context);
  return status;
}

void ask_group_close(ask_group *group) {
  if (!group || (group->context && context_is_foreign(group->context)))
    return;
  if (group->context) {
    context_enter(group->context);
    if (group->rank) {
      rank_leave(group->rank);
      await_stage(group, RANK_GONE);
    }
    bell_close(&group->bell);
    rank_close(group->rank);
    loop_settle(&group->context->loop); /* So that its coordinator tells the others why. */
    listener_release(group->listener);
    context_leave(group->context);
    if (group->shares_context)
      shared_context_release(group->context);
  }
  if (group->event_fd >= 0)
    close(group->event_fd);
  pthread_cond_destroy(&group->changed);
  free(group);
}

void ask_group_cancel(ask_group *group, const char *reason) {
  if (group_status(group))
    return;
  struct failure why = {0};
  fail_cancelled(&why, reason);
  context_enter(group->context);
  group_fail(group, &why);
  context_leave(group->context);
}

const char *ask_group_error(const ask_group *group) {
  if (!group)
    return "out of memory";
  if (group->context && context_is_foreign(group->context))
    return FORKED_MESSAGE;
  if (!group->rank)
    return group->failure.message;
  context_enter(group->context);
  const char *message = group->rank->failure.status ? group->rank->failure.message : "";
  context_leave(group->context);
  return message;
}

int ask_group_describe(ask_group *group, ask_group_info *info) {
  if (group_status(group))
    return group_status(group);
  context_enter(group->context);
  const struct group_rank *rank = group->rank;
  const struct dispatch *calls = &rank->dispatch;
  const struct message_formed *formed = &rank->routing.formed;
  const struct pool_access *pool = &rank->carriers.to_switch.pool;
  bool is_on_hosts = !formed->backend[0] || (calls->on_hosts && !calls->has_used_switch);
  ask_group_info known = {.address = group->listener ? group->listener->name.text : "",
                          .backend = is_on_hosts ? "none" : formed->backend,
                          .calls = calls->completed,
                          .calls_on_hosts = calls->on_hosts,
                          .bytes_sent = pool->bytes_sent + rank->carriers.peers.bytes_sent,
                          .resends = pool->resends,
                          .chunk_size = formed->chunk_size,
                          .slots = routing_has_pool(&rank->routing) ? formed->at_switch.slots
                                                                    : formed->at_hosts.slots};
  context_leave(group->context);
  return sized_write(info, &known, sizeof known) ? ASK_OK : ASK_ERROR_USAGE;
}

int ask_group_fd(ask_group *group) {
  if (group_status(group))
    return group_status(group);
  context_enter(group->context);
  if (group->event_fd < 0)
    group->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  group_update_fd(group);
  int fd = group->event_fd;
  if (fd < 0) {
    struct failure why = {0};
    fail(&why, ASK_ERROR_SYSTEM, "cannot make the group's descriptor: %s", error_show(errno).text);
    fd = group_fail(group, &why);
  }
  context_leave(group->context);
  return fd;
}
