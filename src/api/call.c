#include "api/group.h"

#include <stdlib.h>

struct ask_call {
  ask_group *group;
  struct call call;
  bool is_noticed;
};

static void prepare(ask_call *call, const ask_call_options *given, struct failure *why) {
  const ask_group *group = call->group;
  const struct message_enter *terms = &group->rank->config.terms;
  ask_call_options options;
  if (OPTIONS_READ(&options, given, ask_call_options, why))
    return;
  if (options.shape && !terms->compares_shapes)
    fail(why, ASK_ERROR_USAGE, "a call with a shape needs a group with `compares_shapes`");
  call_init(&call->call, &options, (struct call_setting){terms->rank, .ranks = terms->ranks},
            kernels_of(&group->context->kernels), why);
}

/* Returns locked, before the rank has seen the call. */
static int enter_and_start(ask_call *call, const ask_call_options *options) {
  ask_group *group = call->group;
  struct failure why = {0};
  prepare(call, options, &why);
  context_enter(group->context);
  /* The other ranks would wait for the call, so a mistake in it ends the group. */
  if (why.status)
    group_fail(group, &why);
  else if (!group->rank->failure.status)
    rank_start_call(group->rank, &call->call);
  return group->rank->failure.status;
}

int ask_call_start(ask_call **out, ask_group *group, const ask_call_options *options) {
  *out = NULL;
  int status = group_status(group);
  if (status)
    return status;
  ask_call *call = calloc(1, sizeof *call);
  if (call) {
    call->group = group;
    status = enter_and_start(call, options);
  } else {
    context_enter(group->context);
    status = group_fail(group, &(struct failure){ASK_ERROR_MEMORY, "out of memory"});
  }
  context_leave(group->context);
  if (status)
    free(call);
  else
    *out = call;
  return status;
}

static int state_of(const ask_call *call) {
  const struct group_rank *rank = call->group->rank;
  return call->call.is_handed_back  ? ASK_OK
         : rank->stage == RANK_GONE ? rank->failure.status
                                    : ASK_AGAIN;
}

static int notice(ask_call *call) {
  if (call->call.is_handed_back && !call->is_noticed) {
    call->is_noticed = true;
    call->group->calls_noticed++;
    group_update_fd(call->group);
  }
  return state_of(call);
}

static bool has_ended(const void *call) {
  return state_of(call) != ASK_AGAIN;
}

static int await_and_leave(ask_call *call, uint64_t time) {
  ask_group *group = call->group;
  uint64_t now = group->context->loop.node.now;
  if (time)
    driver_wait(group->context, &(struct wait){has_ended, call, &group->changed, &group->bell,
                                               now + MIN(time, NEVER - now)});
  int state = notice(call);
  context_leave(group->context);
  return state;
}

int ask_call_wait_for(ask_call *call, uint64_t microseconds) {
  if (!call || group_status(call->group))
    return ASK_ERROR_USAGE;
  context_enter(call->group->context);
  return await_and_leave(call,
                         microseconds < NEVER / MICROSECOND ? microseconds * MICROSECOND : NEVER);
}

int ask_call_test(ask_call *call) {
  return ask_call_wait_for(call, 0);
}

int ask_call_wait(ask_call *call) {
  return ask_call_wait_for(call, UINT64_MAX);
}

int ask_call_result(ask_call *call, ask_sparse_result *result) {
  int status = ask_call_wait(call);
  if (status)
    return status;
  ask_sparse_result known = {.pairs = call->call.result_pairs,
                             .indices = call->call.result_indices,
                             .values = call->call.result_values};
  return known.indices && sized_write(result, &known, sizeof known) ? ASK_OK : ASK_ERROR_USAGE;
}

void ask_call_close(ask_call *call) {
  if (!call || group_status(call->group))
    return;
  context_enter(call->group->context);
  if (notice(call) == ASK_AGAIN)
    group_fail(call->group,
               &(struct failure){ASK_ERROR_CANCELLED, "a call was closed before it ended"});
  context_leave(call->group->context);
  call_free(&call->call);
  free(call);
}

int ask_call_run(ask_group *group, const ask_call_options *options) {
  int status = group_status(group);
  if (status)
    return status;
  ask_call call = {.group = group};
  if ((status = enter_and_start(&call, options)))
    context_leave(group->context);
  else
    status = await_and_leave(&call, NEVER);
  call_free(&call.call);
  return status;
}

int ask_allreduce(ask_group *group, const void *in, void *out, uint64_t count, ask_type type,
                  ask_reduction reduction) {
  return ask_call_run(group, &(ask_call_options){sizeof(ask_call_options), ASK_ALLREDUCE, type,
                                                 reduction, .count = count, .in = in, .out = out});
}

int ask_barrier(ask_group *group) {
  return ask_call_run(group,
                      &(ask_call_options){sizeof(ask_call_options), .collective = ASK_BARRIER});
}
