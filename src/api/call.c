#include "api/group.h"

#include <stdlib.h>

struct ask_call {
  ask_group *group;
  struct call call;
  bool is_noticed;
};

int ask_call_start(ask_call **out, ask_group *group, const ask_call_options *given) {
  *out = NULL;
  int status = group_status(group);
  if (status)
    return status;
  struct failure why = {0};
  ask_call_options options;
  ask_call *call = calloc(1, sizeof *call);
  const struct message_enter *terms = &group->rank->config.terms;
  if (!call)
    fail_no_memory(&why);
  else if (!OPTIONS_READ(&options, given, ask_call_options, &why))
    call_init(&call->call, &options, (struct call_setting){terms->rank, .ranks = terms->ranks},
              kernels_of(&group->context->kernels), &why);
  context_enter(group->context);
  /* The other ranks would wait for the call, so a mistake in it ends the group. */
  if (why.status || !call)
    group_fail(group, &why);
  else if (!group->rank->failure.status)
    rank_start_call(group->rank, &call->call);
  status = group->rank->failure.status;
  context_leave(group->context);
  if (status || !call) {
    free(call);
    return status;
  }
  call->group = group;
  *out = call;
  return ASK_OK;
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

static int look(ask_call *call, bool waits) {
  if (!call || group_status(call->group))
    return ASK_ERROR_USAGE;
  ask_group *group = call->group;
  context_enter(group->context);
  while (waits && state_of(call) == ASK_AGAIN)
    context_wait(group->context, &group->changed);
  int state = notice(call);
  context_leave(group->context);
  return state;
}

int ask_call_test(ask_call *call) {
  return look(call, false);
}

int ask_call_wait(ask_call *call) {
  return look(call, true);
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
  ask_call *call;
  int status = ask_call_start(&call, group, options);
  if (!status)
    status = ask_call_wait(call);
  ask_call_close(call);
  return status; // NOLINT(clang-analyzer-unix.Malloc): only a forked child's close does nothing.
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
