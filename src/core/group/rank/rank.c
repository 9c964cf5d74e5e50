#include "core/group/rank/rank.h"

#include "core/group/pool/kernel_set.h"
#include "core/group/rank_address.h"

#include <stdio.h>
#include <stdlib.h>

/* Rank 0 listens for as long as it lives, so a few failed connections show that it is gone. */
enum { ATTEMPTS_AT_RANK_0 = 6 };

static const char *host_of(const struct group_rank *rank) {
  return rank->config.terms.is_at_rank_0 ? "rank 0" : "the switch";
}

/* A timeout of hours, for ranks that come late to a call, must not apply to a blocked path. */
static uint64_t time_to_meet(const struct message_enter *terms) {
  return MIN(terms->timeout, MAX(terms->join_timeout, 30 * SECOND));
}

static void stop(struct group_rank *rank) {
  actor_stop(&rank->actor);
  session_end(&rank->session, &rank->failure);
  carriers_stop(&rank->carriers);
  dispatch_stop(&rank->dispatch);
  rank->stage = RANK_GONE;
}

static void send_ready(struct group_rank *rank, size_t frame_limit) {
  const struct shared_memory *memory = rank->config.memory;
  struct message message = {
      .type = MESSAGE_READY,
      .ready = {address_to_tell(rank->session.link, &rank->failure), (uint32_t)frame_limit,
                rank->carriers.to_switch.pool.round_trip, memory ? memory->host : 0,
                .bell = memory ? memory->bell : 0}};
  kernel_set_of(&message.ready.in_rank, rank->config.kernels);
  if (!rank->failure.status)
    session_send(&rank->session, &message);
  rank->stage = RANK_WAITING;
}

static void on_admitted(struct group_rank *rank, const struct message_admitted *admitted) {
  rank->is_dialling = false;
  rank->session.timeout = rank->config.terms.timeout;
  if (rank->loss.status) {
    dispatch_recall(&rank->dispatch);
    return;
  }
  snprintf(rank->routing.switch_name, sizeof rank->routing.switch_name, "%s", rank->dial.where);
  if (backend_choice_check(rank->config.backend, admitted->backend, rank->dial.where,
                           &rank->failure))
    return;
  if (rank->config.terms.requires_switch && *admitted->fault) {
    fail(&rank->failure, ASK_ERROR_SWITCH, "cannot use backend %s at %s: %s", admitted->backend,
         rank->dial.where, admitted->fault);
  } else if (needs_probe(&rank->config.terms, admitted)) {
    switch_path_probe(&rank->carriers.to_switch, admitted->probe_token);
    rank->stage = RANK_PROBING;
  } else {
    send_ready(rank, MAX_FRAME_SIZE);
  }
}

static void on_peers(struct group_rank *rank, const struct message_peers *peers) {
  for (uint64_t i = 0, peer = peers->first; i < peers->count && peer < rank->routing.ranks;
       i++, peer++) {
    struct rank_place *place = &rank->routing.places[peer];
    *place = peers->places[i];
    place->address = address_from_afar(place->address, rank->session.link);
  }
}

static void on_formed(struct group_rank *rank, const struct message_formed *formed) {
  rank->routing.formed = *formed;
  if (formed->would_expose)
    node_log(rank->node, ASK_LOG_WARN,
             "%s runs on its hosts: its switch " MUST_BE_NAMED " on every rank",
             group_title(&rank->config.terms).text);
  rank->carriers.peers.token = formed->token;
  if (routing_start(&rank->routing))
    carriers_start(&rank->carriers);
  else
    fail(&rank->failure, ASK_ERROR_CORRUPT, "%s gave terms that do not fit the group",
         host_of(rank));
  if (rank->failure.status)
    return;
  if (!rank->config.terms.is_at_rank_0)
    session_set_timeout(&rank->session, patience_with_switch(rank->session.timeout));
  rank->stage = RANK_WORKING;
  rank->config.on_change(rank->config.user);
}

static void start_dialling(struct group_rank *rank, const struct endpoint *coordinator) {
  dial_init(&rank->dial, coordinator);
  rank->is_dialling = true;
  rank->dialling_since = rank->node->now;
  actor_wake(&rank->actor);
}

/* The coordinator goes with the switch, and tells the other ranks to do the same if it still can.
 */
static void give_up_switch(struct group_rank *rank, const struct failure *why) {
  if (rank->loss.status) {
    fail_like(&rank->failure, why);
    return;
  }
  MARK("rank: gives up its switch");
  struct message_enter *terms = &rank->config.terms;
  rank->loss = *why;
  node_log(rank->node, ASK_LOG_WARN, "%s goes on without its switch: %s", group_title(terms).text,
           why->message);
  session_end(&rank->session, why);
  switch_path_close(&rank->carriers.to_switch);
  rank->dispatch.is_adrift = true;
  terms->resumes = rank->routing.formed.token;
  terms->is_unique = terms->is_at_rank_0 = true;
  terms->join_timeout = time_to_meet(terms) / 2; /* For the last rank to notice a silence. */
  const ask_address *address = &rank->routing.places->address;
  struct endpoint at_rank_0 = {.count = 1, .addresses = {*address}};
  snprintf(at_rank_0.name, sizeof at_rank_0.name, "%s", address_show(address).text);
  start_dialling(rank, address->kind == ADDRESS_LOCAL ? &rank->config.coordinator : &at_rank_0);
}

static void on_end_while_dialling(struct group_rank *rank, const struct message_end *end) {
  if (end->try_again && end->status == ASK_ERROR_PEER)
    snprintf(rank->refusal, sizeof rank->refusal, "%s", end->text);
  bool retries = dial_retries(&rank->dial, end, rank->node->now);
  if (rank->loss.status && (!retries || (end->lost && rank->dial.attempts >= ATTEMPTS_AT_RANK_0)))
    fail(&rank->failure, ASK_ERROR_SWITCH, "cannot reach rank 0 at %s: %s", rank->dial.where,
         end->text);
  else if (!retries)
    fail(&rank->failure, status_from_peer(end), "cannot join %s at %s: %s",
         group_title(&rank->config.terms).text, rank->dial.where, end->text);
}

static void on_end(struct group_rank *rank, const struct message_end *end) {
  bool is_at_switch = !rank->config.terms.is_at_rank_0;
  struct failure why = {0};
  if (end->lost || end_is_silence_notice(end))
    fail(&why,
         is_at_switch && end->status != ASK_ERROR_MEMORY ? ASK_ERROR_SWITCH : status_from_peer(end),
         "lost %s at %s: %s", host_of(rank), rank->dial.where, end->text);
  else if (end->status || rank->stage != RANK_WORKING)
    fail(&why, status_from_peer(end), "%s", end->text);
  else
    snprintf(rank->farewell, sizeof rank->farewell, "%s", end->text);
  /* A switch that has given up on this rank has failed the group. */
  if (why.status == ASK_ERROR_SWITCH && rank->stage == RANK_WORKING && !rank->failure.status &&
      !end_is_silence_notice(end))
    give_up_switch(rank, &why);
  else if (why.status)
    fail_like(&rank->failure, &why);
}

static void on_message(struct session *session, const struct message *message) {
  struct group_rank *rank = CONTAINER_OF(session, struct group_rank, session);
  if (message->type == MESSAGE_END)
    (rank->is_dialling ? on_end_while_dialling : on_end)(rank, &message->end);
  else if (message->type == MESSAGE_ADMITTED && rank->is_dialling)
    on_admitted(rank, &message->admitted);
  else if (message->type == MESSAGE_PEERS && rank->stage == RANK_WAITING)
    on_peers(rank, &message->peers);
  else if (message->type == MESSAGE_FORMED && rank->stage == RANK_WAITING && !rank->failure.status)
    on_formed(rank, &message->formed);
  else if (message->type == MESSAGE_ORDER && rank->stage == RANK_WORKING)
    dispatch_on_order(&rank->dispatch, &message->order);
  actor_wake(&rank->actor);
}

static void step_dialling(struct group_rank *rank) {
  const struct message_enter *terms = &rank->config.terms;
  if (actor_due(&rank->actor, rank->dialling_since + terms->join_timeout, rank->node->now) &&
      rank->dial.attempts)
    fail(&rank->failure, terms->is_at_rank_0 ? ASK_ERROR_TIMEOUT : ASK_ERROR_SWITCH,
         "cannot reach %s at %s within %g s: %s", host_of(rank), rank->dial.where,
         seconds_of(terms->join_timeout), *rank->refusal ? rank->refusal : rank->dial.problem);
  else if (!dial_step(&rank->dial, &rank->session, &rank->actor, rank->node, terms->timeout,
                      &(struct message){.type = MESSAGE_ENTER, .enter = *terms}))
    fail_no_memory(&rank->failure);
}

static void hand_back_calls(struct group_rank *rank) {
  if (dispatch_hand_back(&rank->dispatch))
    rank->config.on_change(rank->config.user);
}

static void step_working(struct group_rank *rank) {
  struct failure loss;
  loss.status = ASK_OK;
  if (rank->dispatch.is_adrift)
    rank->carriers.progress_at = rank->node->now;
  dispatch_begin_calls(&rank->dispatch);
  carriers_step(&rank->carriers, &loss);
  hand_back_calls(rank);
  dispatch_report(&rank->dispatch);
  if (loss.status)
    give_up_switch(rank, &loss);
}

/* Whatever keeps the group from going on, the loss of its switch is the cause. */
static void blame_loss(struct group_rank *rank) {
  struct failure obstacle = rank->failure;
  if (!rank->dispatch.is_adrift || obstacle.status == ASK_ERROR_CANCELLED ||
      obstacle.status == ASK_ERROR_USAGE)
    return;
  rank->failure.status = ASK_OK;
  fail(&rank->failure, ASK_ERROR_SWITCH, "%s; the hosts cannot go on without it: %s",
       rank->loss.message, obstacle.message);
}

static void run_rank(struct actor *actor) {
  struct group_rank *rank = CONTAINER_OF(actor, struct group_rank, actor);
  bool has_ended = rank->failure.status || (!rank->is_dialling && !rank->session.link);
  size_t frame_limit;
  if (!has_ended && rank->is_dialling)
    step_dialling(rank);
  if (!has_ended && rank->stage == RANK_PROBING &&
      (frame_limit = switch_path_step_probe(&rank->carriers.to_switch)))
    send_ready(rank, frame_limit);
  if (rank->stage == RANK_WORKING)
    (has_ended ? hand_back_calls : step_working)(rank);
  if (has_ended && rank->dispatch.calls)
    fail(&rank->failure, ASK_ERROR_PEER, "%s", rank->farewell);
  if (has_ended || rank->failure.status) {
    blame_loss(rank);
    stop(rank);
    rank->config.on_change(rank->config.user);
  }
}

static void connect_parts(struct group_rank *rank) {
  const struct rank_config *config = &rank->config;
  const struct message_enter *terms = &config->terms;
  struct carriers *carriers = &rank->carriers;
  rank->routing.rank = terms->rank;
  rank->routing.ranks = terms->ranks;
  carriers->routing = &rank->routing;
  carriers->memory = config->memory;
  carriers->peers = (struct peers){rank->node,
                                   &rank->actor,
                                   &rank->failure,
                                   .timeout = terms->timeout,
                                   .dial_timeout = time_to_meet(terms),
                                   .rank = terms->rank,
                                   .ranks = terms->ranks,
                                   .places = rank->routing.places};
  carriers->to_switch = (struct switch_path){{rank->node, &rank->failure, .owner = &rank->actor},
                                             &rank->session,
                                             terms,
                                             host_of(rank),
                                             .where = rank->routing.switch_name};
  carriers->fold = (struct fold){config->kernels, .ranks = terms->ranks};
  carriers->staggers = config->staggers;
  rank->dispatch = (struct dispatch){
      rank->node,
      &rank->actor,
      &rank->session,
      carriers,
      &rank->failure,
      {rank->node, &rank->actor, &rank->session, &rank->routing, .failure = &rank->failure},
      .report_at = NEVER};
  if (config->memory)
    config->memory->owner = &rank->actor;
}

struct group_rank *rank_open(struct node *node, const struct rank_config *config) {
  struct group_rank *rank = calloc(1, sizeof *rank);
  if (!rank)
    return NULL;
  rank->node = node;
  rank->config = *config;
  rank->config.terms.requires_switch = config->backend.required != NULL;
  rank->config.terms.avoids_switch = config->backend.avoids_switch;
  rank->session.on_message = on_message;
  connect_parts(rank);
  actor_start(&rank->actor, &node->schedule, run_rank);
  start_dialling(rank, &config->coordinator);
  return rank;
}

void rank_fail(struct group_rank *rank, const struct failure *why) {
  fail_like(&rank->failure, why);
  actor_wake(&rank->actor);
}

void rank_leave(struct group_rank *rank) {
  if (rank->stage == RANK_WORKING && !rank->dispatch.calls)
    dispatch_leave(&rank->dispatch);
  else if (rank->stage != RANK_GONE)
    fail(&rank->failure, ASK_ERROR_CANCELLED, "closed before its work was done");
  actor_wake(&rank->actor);
}

void rank_close(struct group_rank *rank) {
  if (!rank)
    return;
  fail(&rank->failure, ASK_ERROR_CANCELLED, "closed before its work was done");
  stop(rank);
  free(rank);
}

void rank_start_call(struct group_rank *rank, struct call *call) {
  struct dispatch *dispatch = &rank->dispatch;
  if (rank->stage == RANK_GONE)
    fail(&rank->failure, ASK_ERROR_PEER, "%s", rank->farewell);
  else if (dispatch->started - dispatch->completed == ASK_MAX_PENDING_CALLS)
    fail(&rank->failure, ASK_ERROR_USAGE, "more than %d calls are pending", ASK_MAX_PENDING_CALLS);
  else
    dispatch_add(dispatch, call);
  actor_wake(&rank->actor);
}
