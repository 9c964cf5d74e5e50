/* Surveys a path on the caller's thread. */
#include "api/settings.h"
#include "api/shared_context.h"
#include "core/base/text.h"
#include "core/survey/survey.h"
#include "io/sockets/resolve.h"

#include <stdio.h>
#include <stdlib.h>

static void wake_caller(void *changed) {
  pthread_cond_signal(changed);
}

static void run(struct survey *survey, ask_context *context, const ask_path_options *options) {
  struct failure *failure = &survey->party.failure;
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
  struct party_config config = {.task = {"path survey", .schema = schema_of(ASK_OP_SUM)},
                                .on_change = wake_caller,
                                .user = &changed};
  struct endpoint peer, controller = {0};
  ask_snapshot_options where = {.switch_address = options->switch_address,
                                .timeout_ms = options->timeout_ms};
  if (!options->to)
    fail(failure, ASK_ERROR_USAGE, "a path needs `to`, the address at its far end");
  if (!options->to || snapshot_settings_read(&controller, &config.timeout, &where, failure) ||
      endpoint_parse(&peer, options->to, strlen(options->to), failure))
    return;
  context_enter(context);
  survey_start(survey, &context->loop.node, &config, &peer, &controller);
  context_leave(context);
  context_enter(context);
  while (survey->party.actor.schedule)
    context_wait(context, &changed);
  context_leave(context);
  pthread_cond_destroy(&changed);
}

static void tell(ask_path_info *info, const struct survey_findings *findings,
                 struct failure *failure) {
  ask_path_info known = {.round_trip_us = findings->round_trip / MICROSECOND,
                         .largest_datagram = (uint32_t)findings->largest_datagram,
                         .relation = findings->relation};
  text_escape(known.switch_address, sizeof known.switch_address, findings->switch_address,
              strlen(findings->switch_address));
  text_escape(known.backend, sizeof known.backend, findings->backend, strlen(findings->backend));
  text_escape(known.note, sizeof known.note, findings->note, strlen(findings->note));
  if (!sized_write(info, &known, sizeof known))
    fail(failure, ASK_ERROR_USAGE, "ask_path_info.size must be sizeof(ask_path_info)");
}

int ask_path_describe(const ask_path_options *given, ask_path_info *info, char *error,
                      size_t error_size) {
  struct survey survey = {0};
  struct failure *failure = &survey.party.failure;
  ask_path_options options;
  ask_context *context = sized_read(&options, sizeof options, given, "ask_path_options", failure)
                             ? NULL
                             : context_take(options.context, failure);
  if (context)
    run(&survey, context, &options);
  if (context && !options.context)
    shared_context_release(context);
  if (!failure->status)
    tell(info, &survey.findings, failure);
  if (error)
    snprintf(error, error_size, "%s", failure->message);
  return failure->status;
}
