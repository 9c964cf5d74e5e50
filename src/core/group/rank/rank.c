#include "core/group/rank/rank.h"

#include "core/group/rank_address.h"
#include "core/wire/words.h"

#include <stdio.h>
#include <stdlib.h>

static const char *host_of(const struct group_rank *rank) {
  return rank->config.is_at_rank_0 ? "rank 0" : "the switch";
}

static void advance(struct group_rank *rank, enum rank_stage stage) {
  rank->stage = stage;
  rank->config.on_change(rank->config.user);
}

static void stop(struct group_rank *rank) {
  actor_stop(&rank->actor);
  session_end(&rank->session, &rank->failure);
  node_remove_sink(rank->node, SINKS_OF_SENDERS, &rank->echoes);

  chunk_window_stop(&rank->to_switch);
  butterfly_stop(&rank->hosts);
  for (struct call *call = rank->calls; call; call = call->next)
    redo_free(call);
  rank->calls = NULL;
  rank->stage = RANK_GONE;
}

static void on_echo(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct group_rank *rank = CONTAINER_OF(sink, struct group_rank, echoes);
  if ((rank->stage == RANK_PROBING || rank->is_probing_again) &&
      frame->header.type == FRAME_PROBE_ACK)
    probe_on_answer(&rank->probe, frame, rank->node->now);
  actor_wake(&rank->actor);
}

static void send_ready(struct group_rank *rank, size_t frame_limit) {
  struct message_ready ready = {address_to_tell(rank->session.link, &rank->failure),
                                (uint32_t)frame_limit, rank->probe.round_trip};
  if (!rank->failure.status)
    session_send(&rank->session, &(struct message){.type = MESSAGE_READY, .ready = ready});
  rank->stage = RANK_WAITING;
  actor_wake(&rank->actor);
}

static void on_admitted(struct group_rank *rank, const struct message_admitted *admitted) {
  if (backend_choice_check(rank->config.backend, admitted->backend, rank->dial.where,
                           &rank->failure))
    return;
  if (rank->config.terms.requires_switch && *admitted->fault) {
    fail(&rank->failure, ASK_ERROR_SWITCH, "cannot use backend %s at %s: %s", admitted->backend,
         rank->dial.where, admitted->fault);
    return;
  }
  uint64_t token = admitted->probe_token;
  rank->session.timeout = rank->config.terms.timeout;
  if (!needs_probe(&rank->config.terms, admitted)) {
    send_ready(rank, MAX_FRAME_SIZE);
    return;
  }
  rank->echoes.generation = token;
  if (!node_add_sink(rank->node, SINKS_OF_SENDERS, &rank->echoes))
    fail_no_memory(&rank->failure);
  struct header header = {.type = FRAME_PROBE, .generation = token, .index = INDEX_NONE};
  probe_start(&rank->probe, rank->node, &header, &rank->session.link->peer, rank->session.timeout);
  rank->stage = RANK_PROBING;
}

static void on_peers(struct group_rank *rank, const struct message_peers *peers) {
  const struct message_enter *terms = &rank->config.terms;
  for (uint64_t i = 0, peer = peers->first; i < peers->count && peer < terms->ranks; i++, peer++)
    rank->hosts.peers.all[peer].address =
        address_from_afar(peers->addresses[i], rank->session.link);
}

static bool start_window(struct group_rank *rank) {
  const struct message_enter *terms = &rank->config.terms;
  struct chunk_window *window = &rank->to_switch;
  *window = (struct chunk_window){
      .node = rank->node,
      .place = rank->formed.at_switch,
      .to = rank->is_tunnelled ? link_tunnel(rank->session.link) : rank->session.link->peer,
      .ranks = terms->ranks,
      .stagger = rank->config.staggers ? (terms->rank << 16) / terms->ranks : 0,
      .longest_pause = longest_retry_pause(terms->timeout),
      .failure = &rank->failure,
      .owner = &rank->actor};
  if (chunk_window_carries_words(window)) {
    window->to = window->place.device;
    window->replica = rank->is_tunnelled ? (struct replica_claim){.stage = REPLICA_DENIED}
                                         : replica_claim_of(rank->node->now, terms->timeout);
  }
  return !window->place.generation ||
         chunk_window_start(window, rank->formed.chunk_size, rank->probe.round_trip);
}

static void on_formed(struct group_rank *rank, const struct message_formed *formed) {
  const struct message_enter *terms = &rank->config.terms;
  rank->formed = *formed;
  if (formed->would_expose)
    node_log(rank->node, ASK_LOG_WARN,
             "%s runs on its hosts: its switch " MUST_BE_NAMED " on every rank",
             group_title(terms).text);
  rank->redoing = (struct redoing){&rank->session, &rank->to_switch.line, &rank->hosts,
                                   .failure = &rank->failure};
  rank->hosts.peers.token = formed->token;
  if (formed->at_switch.device.kind && terms->ranks > MOST_MEMBERS)
    fail(&rank->failure, ASK_ERROR_CORRUPT, "%s gave terms that do not fit the group",
         host_of(rank));
  else if (!start_window(rank) || !butterfly_start(&rank->hosts, formed->at_hosts))
    fail_no_memory(&rank->failure);
  else
    advance(rank, RANK_WORKING);
}

static void line_up(struct group_rank *rank, struct call *call, bool on_hosts, uint64_t all_pairs) {
  struct call_setting setting = {rank->config.terms.rank,
                                 rank->config.terms.ranks,
                                 rank->formed.chunk_size,
                                 .has_leaves = rank->formed.has_leaves,
                                 .as_words = chunk_window_carries_words(&rank->to_switch),
                                 .sequence = rank->begun,
                                 .seed = rank->formed.token,
                                 .all_pairs = all_pairs,
                                 .switch_name = rank->dial.where};
  on_hosts |= !rank->to_switch.flights;
  if (on_hosts)
    setting = butterfly_setting(&rank->hosts, setting, &call->post.signature);
  call_begin(call, setting, &rank->failure);
  rank->on_hosts += !call->is_whole && on_hosts && !call->surveyed;
  rank->has_used_switch |= !call->is_whole && !on_hosts;
  if (!call->is_whole)
    line_append(on_hosts ? &rank->hosts.line : &rank->to_switch.line, call);
}

/* A call and its survey take their places at once, so both lines have the same order on all ranks.
 */
static void on_go(struct group_rank *rank, const struct message_go *go) {
  struct call *call;
  DL_SEARCH_SCALAR(rank->calls, call, post.call, go->call);
  if (!call || call->is_begun || rank->failure.status)
    return;
  rank->begun++;
  struct call *survey = call_make_survey(call, rank->config.terms.ranks, &rank->failure);
  if (survey)
    line_up(rank, survey, go->survey_on_hosts, 0);
  if (!rank->failure.status)
    line_up(rank, call, go->on_hosts, go->all_pairs);
}

static void on_redo(struct group_rank *rank, const struct message_redo *order) {
  struct call *call;
  DL_SEARCH_SCALAR(rank->calls, call, setting.sequence, order->sequence);
  if (!rank->failure.status)
    redo_on_order(&rank->redoing, call, order, rank->dial.where);
}

static void on_end(struct group_rank *rank, const struct message_end *end) {
  const char *where = rank->dial.where;
  int lost = rank->config.is_at_rank_0 || end->status == ASK_ERROR_MEMORY ? status_from_peer(end)
                                                                          : ASK_ERROR_SWITCH;
  if (rank->stage == RANK_ENTERING && end->try_again && end->status == ASK_ERROR_PEER)
    snprintf(rank->refusal, sizeof rank->refusal, "%s", end->text);
  if (rank->stage == RANK_ENTERING && dial_retries(&rank->dial, end, rank->node->now))
    return;
  if (rank->stage == RANK_ENTERING)
    fail(&rank->failure, status_from_peer(end), "cannot join %s at %s: %s",
         group_title(&rank->config.terms).text, where, end->text);
  else if (end->lost || end_is_silence_notice(end))
    fail(&rank->failure, lost, "lost %s at %s: %s", host_of(rank), where, end->text);
  else if (end->status || rank->stage != RANK_WORKING)
    fail(&rank->failure, status_from_peer(end), "%s", end->text);
  else
    snprintf(rank->farewell, sizeof rank->farewell, "%s", end->text);
}

static void on_message(struct session *session, const struct message *message) {
  struct group_rank *rank = CONTAINER_OF(session, struct group_rank, session);
  if (message->type == MESSAGE_END)
    on_end(rank, &message->end);
  else if (message->type == MESSAGE_ADMITTED && rank->stage == RANK_ENTERING)
    on_admitted(rank, &message->admitted);
  else if (message->type == MESSAGE_PEERS && rank->stage == RANK_WAITING)
    on_peers(rank, &message->peers);
  else if (message->type == MESSAGE_FORMED && rank->stage == RANK_WAITING && !rank->failure.status)
    on_formed(rank, &message->formed);
  else if (message->type == MESSAGE_GO && rank->stage == RANK_WORKING)
    on_go(rank, &message->go);
  else if (message->type == MESSAGE_REDO && rank->stage == RANK_WORKING)
    on_redo(rank, &message->redo);
  actor_wake(&rank->actor);
}

static void step_entering(struct group_rank *rank) {
  const struct message_enter *terms = &rank->config.terms;
  if (actor_due(&rank->actor, rank->opened_at + terms->join_timeout, rank->node->now) &&
      rank->dial.attempts)
    fail(&rank->failure, rank->config.is_at_rank_0 ? ASK_ERROR_TIMEOUT : ASK_ERROR_SWITCH,
         "cannot reach %s at %s within %g s: %s", host_of(rank), rank->dial.where,
         seconds_of(terms->join_timeout), *rank->refusal ? rank->refusal : rank->dial.problem);
  else if (!dial_step(&rank->dial, &rank->session, &rank->actor, rank->node, terms->timeout,
                      &(struct message){.type = MESSAGE_ENTER, .enter = *terms}))
    fail_no_memory(&rank->failure);
}

static void take_tunnel(struct group_rank *rank, const char *reason) {
  node_log(rank->node, ASK_LOG_WARN, "%s reaches %s at %s over TCP alone, which is slower: %s",
           group_title(&rank->config.terms).text, host_of(rank), rank->dial.where, reason);
  rank->is_tunnelled = true;
}

static void step_probing(struct group_rank *rank) {
  if (probe_has_failed(&rank->probe, rank->node, &rank->actor, rank->config.terms.timeout)) {
    MARK("rank: UDP is blocked");
    take_tunnel(rank, "UDP does not get through");
    send_ready(rank, rank->probe.largest);
  } else if (probe_step(&rank->probe, rank->node, &rank->actor)) {
    send_ready(rank, rank->probe.frame_limit);
  }
}

static void post_calls(struct group_rank *rank) {
  enum replica_stage replica = rank->to_switch.replica.stage;
  for (struct call *call = rank->calls; call && replica != REPLICA_WANTED; call = call->next) {
    call->post.may_use_switch =
        replica == REPLICA_HELD && !rank->redoing.distrusts_switch && !call->gives_zero;
    if (!call->is_posted)
      session_send(&rank->session, &(struct message){.type = MESSAGE_POST, .post = call->post});
    call->is_posted = true;
  }
}

static void hand_back_calls(struct group_rank *rank) {
  uint64_t before = rank->completed;
  for (struct call *call = rank->calls, *following; call && rank->calls; call = following) {
    following = call->next;
    if (!call->is_whole || !redo_settle(&rank->redoing, call))
      continue;
    redo_free(call);
    DL_DELETE(rank->calls, call);
    call->is_handed_back = true;
    rank->completed++;
  }
  if (rank->completed != before)
    rank->config.on_change(rank->config.user);
}

/* It waits longer than the coordinator does, which can name a rank that has stopped. */
static uint64_t patience_of(const struct group_rank *rank) {
  return rank->config.terms.timeout + rank->config.terms.timeout / 2;
}

/* Results also fail to come while another rank is held up, so only a probe can blame the path. A
 * device that is addressed itself has no other. */
static void watch_path(struct group_rank *rank) {
  struct chunk_window *window = &rank->to_switch;
  struct node *node = rank->node;
  struct probe last = rank->probe;
  uint64_t timeout = rank->config.terms.timeout;
  if (!window->in_flight || window->to.kind == ADDRESS_LOCAL ||
      chunk_window_carries_words(window)) {
    rank->is_probing_again = false;
  } else if (!rank->is_probing_again) {
    uint64_t pause = MAX(MIN(timeout / 8, SECOND), 4 * recovery_round_trip(&window->recovery));
    if ((rank->is_probing_again = actor_due(
             &rank->actor, MAX(window->progress_at, rank->path_checked_at) + pause, node->now))) {
      probe_start(&rank->probe, node, &last.header, &last.to, timeout);
      actor_wake(&rank->actor);
    }
  } else if (probe_has_failed(&rank->probe, node, &rank->actor, timeout) ||
             probe_step(&rank->probe, node, &rank->actor)) {
    rank->is_probing_again = false;
    rank->path_checked_at = node->now;
    actor_wake(&rank->actor);
    if (rank->probe.frame_limit >= CHUNK_AT + window->chunk_size ||
        window->progress_at > last.started_at)
      return;
    MARK("rank: its path fails within a call");
    take_tunnel(rank, rank->probe.frame_limit ? "its large datagrams now vanish"
                                              : "UDP no longer gets through");
    window->to = link_tunnel(rank->session.link);
  }
}

static void step_window(struct group_rank *rank) {
  struct chunk_window *window = &rank->to_switch;
  watch_path(rank);
  chunk_window_step(window);
  if (window->in_flight &&
      actor_due(&rank->actor, window->progress_at + patience_of(rank), rank->node->now))
    fail(&rank->failure, ASK_ERROR_SWITCH,
         "no result came over UDP from the switch at %s for %g s, though all ranks answer over TCP",
         rank->dial.where, seconds_of(patience_of(rank)));
}

/* If a lost stream's rank has died, the coordinator is about to say so, in the same words to all.
 */
static void step_hosts(struct group_rank *rank) {
  const struct peers *peers = &rank->hosts.peers;
  uint64_t now = rank->node->now;
  butterfly_step(&rank->hosts);
  if (!butterfly_is_busy(&rank->hosts))
    return;
  if (peers->loss.status && actor_due(&rank->actor, peers->lost_at + peers->timeout / 8, now))
    fail_like(&rank->failure, &peers->loss);
  else if (actor_due(&rank->actor, rank->hosts.progress_at + patience_of(rank), now))
    fail(&rank->failure, ASK_ERROR_TIMEOUT, "no result came from the other ranks for %g s",
         seconds_of(patience_of(rank)));
}

static void step_working(struct group_rank *rank) {
  post_calls(rank);
  hand_back_calls(rank);
  if (!rank->session.link) {
    if (rank->calls)
      fail(&rank->failure, ASK_ERROR_PEER, "%s", rank->farewell);
    return;
  }
  step_window(rank);
  step_hosts(rank);
  if (rank->completed != rank->reported)
    session_send(&rank->session,
                 &(struct message){.type = MESSAGE_COMPLETED, .completed = rank->completed});
  rank->reported = rank->completed;
}

static void run_rank(struct actor *actor) {
  static void (*const steps[RANK_GONE])(struct group_rank *) = {step_entering, step_probing, NULL,
                                                                step_working};
  struct group_rank *rank = CONTAINER_OF(actor, struct group_rank, actor);
  if (rank->failure.status)
    hand_back_calls(rank);
  else if (steps[rank->stage])
    steps[rank->stage](rank);
  if (rank->failure.status || (rank->stage == RANK_WORKING && !rank->session.link)) {
    stop(rank);
    rank->config.on_change(rank->config.user);
  }
}

struct group_rank *rank_open(struct node *node, const struct rank_config *config) {
  struct group_rank *rank = calloc(1, sizeof *rank);
  struct peer *peers = calloc(config->terms.ranks, sizeof *peers);
  if (!rank || !peers) {
    free(rank);
    free(peers);
    return NULL;
  }
  rank->node = node;
  rank->config = *config;
  rank->config.terms.requires_switch = config->backend.required != NULL;
  rank->config.terms.avoids_switch = config->backend.avoids_switch;
  rank->opened_at = node->now;
  rank->session.on_message = on_message;
  rank->echoes.on_frame = on_echo;
  rank->hosts =
      (struct butterfly){{node, &rank->actor, &rank->failure, .timeout = config->terms.timeout,
                          .rank = config->terms.rank, .ranks = config->terms.ranks, .all = peers},
                         .kernels = config->kernels};
  dial_init(&rank->dial, &config->coordinator);
  actor_start(&rank->actor, &node->schedule, run_rank);
  return rank;
}

void rank_fail(struct group_rank *rank, const struct failure *why) {
  fail_like(&rank->failure, why);
  if (rank->stage != RANK_GONE)
    actor_wake(&rank->actor);
}

void rank_leave(struct group_rank *rank) {
  if (rank->stage == RANK_WORKING && !rank->calls)
    session_send(&rank->session, &(struct message){.type = MESSAGE_LEAVE});
  else if (rank->stage != RANK_GONE)
    rank_fail(rank, &(struct failure){ASK_ERROR_CANCELLED, "closed before its work was done"});
}

void rank_close(struct group_rank *rank) {
  if (!rank)
    return;
  fail(&rank->failure, ASK_ERROR_CANCELLED, "closed before its work was done");
  stop(rank);
  free(rank->hosts.peers.all);
  free(rank);
}

void rank_start_call(struct group_rank *rank, struct call *call) {
  if (rank->stage == RANK_GONE) {
    fail(&rank->failure, ASK_ERROR_PEER, "%s", rank->farewell);
  } else if (rank->started - rank->completed == ASK_MAX_PENDING_CALLS) {
    fail(&rank->failure, ASK_ERROR_USAGE, "more than %d calls are pending", ASK_MAX_PENDING_CALLS);
    actor_wake(&rank->actor);
  } else {
    call->post.call = ++rank->started;
    DL_APPEND(rank->calls, call);
    actor_wake(&rank->actor);
  }
}
