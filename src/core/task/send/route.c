#include "core/task/send/sender.h"

#include <stdio.h>

/* Records the sender's failure; its actor then stops every route. */
#define FAIL_SENDER(route, ...)                                                                    \
  (fail(&(route)->sender->party.failure, __VA_ARGS__), actor_wake(&(route)->sender->party.actor))

static struct node *node_of(const struct route *route) {
  return route->sender->party.node;
}

static const struct party_config *config_of(const struct route *route) {
  return &route->sender->party.config;
}

static void advance(struct route *route, enum sender_stage stage) {
  route->sender->routes_at[route->stage]--;
  route->sender->routes_at[stage]++;
  route->stage = stage;
  actor_wake(&route->actor);
  actor_wake(&route->sender->party.actor);
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct route *route = CONTAINER_OF(sink, struct route, sink);
  bool is_answer = frame->header.type == FRAME_PROBE_ACK;
  if (route->stage == STAGE_PROBING && is_answer) {
    route->missed_switch |= !(frame->header.flags & FLAG_CROSSED);
    probe_on_answer(&route->probe, frame, node_of(route)->now);
  } else if (is_answer) {
    probe_on_late_answer(&route->probe, frame, node_of(route)->now);
  } else if (route->stage == STAGE_SENDING && !frame_is_of_group(frame->header.type)) {
    size_t backlog = outflow_backlog(&route->outflow);
    outflow_on_acks(&route->outflow, frame, node_of(route)->now);
    route->sender->backlog -= backlog - outflow_backlog(&route->outflow);
    if (outflow_backlog(&route->outflow) < backlog)
      actor_wake(&route->sender->party.actor);
  }
  actor_wake(&route->actor);
}

static ask_address address_of_hop(const struct route *route) {
  ask_address receiver = route->session.link->peer, hop = route->welcome.hop;
  if (hop.kind == ADDRESS_NONE)
    return receiver;
  /* The receiver's loopback is its host, not ours. */
  if (address_is_loopback(&hop) && !link_is_local(route->session.link) &&
      !address_is_loopback(&receiver)) {
    receiver.port = hop.port;
    return receiver;
  }
  return hop;
}

static void start_probe(struct route *route, bool leased) {
  struct node *node = node_of(route);
  const struct message_welcome *welcome = &route->welcome;
  node_remove_sink(node, SINKS_OF_SENDERS, &route->sink);
  route->leased = leased;
  route->sink.generation = leased ? welcome->channel.generation : welcome->direct_generation;
  if (!node_add_sink(node, SINKS_OF_SENDERS, &route->sink))
    FAIL_SENDER(route, ASK_ERROR_MEMORY, "out of memory");
  struct header header = {.type = FRAME_PROBE,
                          .generation = route->sink.generation,
                          .index = leased ? welcome->channel.index : INDEX_NONE};
  ask_address to = leased ? address_of_hop(route) : route->session.link->peer;
  probe_start(&route->probe, node, &header, &to, config_of(route)->timeout);
  actor_wake(&route->actor);
}

static void on_welcome(struct route *route, const struct message_welcome *welcome) {
  struct sender *sender = route->sender;
  route->welcome = *welcome;
  route->welcomed_at = node_of(route)->now;
  route->session.timeout = config_of(route)->timeout;
  route->outflow.paused = welcome->paused;
  if (welcome->is_repeat) {
    node_log(node_of(route), ASK_LOG_INFO, "rank %u has joined at %s before, so it adds nothing",
             welcome->rank, route->dial.where);
    sender->terms[route->partition] = (struct packing_terms){welcome->layout, INT32_MAX};
    advance(route, STAGE_SENDING);
  } else {
    advance(route, STAGE_PROBING);
    start_probe(route, welcome->channel.generation && !config_of(route)->backend.avoids_switch);
  }
  if (route->partition == 0) {
    sender->rank = welcome->rank;
    sender->party.config.task.op = welcome->op;
    memcpy(sender->party.config.task.run, welcome->run, sizeof welcome->run);
    for (uint32_t i = 1; i < config_of(route)->task.partitions; i++)
      route_start(&sender->routes[i]);
  } else if (strcmp(welcome->run, config_of(route)->task.run) != 0) {
    FAIL_SENDER(route, ASK_ERROR_REFUSED,
                "the receivers disagree: partition 0 has no run id, and partition %u has \"%s\"",
                route->partition, welcome->run);
  } else if (welcome->senders != sender->routes[0].welcome.senders) {
    FAIL_SENDER(
        route, ASK_ERROR_REFUSED,
        "the receivers disagree: partition 0 expects %u senders, and partition %u expects %u",
        sender->routes[0].welcome.senders, route->partition, welcome->senders);
  }
}

static void fail_silent(struct route *route, const char *how) {
  const char *crossing = route->leased ? route->welcome.crossing : "";
  FAIL_SENDER(route, ASK_ERROR_TIMEOUT, "lost the receiver at %s: %s%s%s", route->dial.where, how,
              *crossing ? BEHIND_SWITCH : "", crossing);
}

static void on_end(struct route *route, const struct message_end *end) {
  const char *where = route->dial.where;
  if (route->stage == STAGE_WHOLE)
    return;
  if (route->stage != STAGE_JOINING && end->lost && end->status == ASK_ERROR_TIMEOUT)
    fail_silent(route, end->text);
  else if (route->stage != STAGE_JOINING)
    FAIL_SENDER(route, status_from_peer(end),
                end->lost ? "lost the receiver at %s: %s" : "the receiver at %s failed: %s", where,
                end->text);
  else if (dial_retries(&route->dial, end, node_of(route)->now))
    actor_wake(&route->actor);
  else
    FAIL_SENDER(route, status_from_peer(end), "cannot join task \"%s\" at %s: %s",
                config_of(route)->task.name, where, end->text);
}

static void on_message(struct session *session, const struct message *message) {
  struct route *route = CONTAINER_OF(session, struct route, session);
  if (message->type == MESSAGE_END) {
    on_end(route, &message->end);
  } else if (message->type == MESSAGE_WELCOME && route->stage == STAGE_JOINING) {
    on_welcome(route, &message->welcome);
  } else if (message->type == MESSAGE_PAUSE) {
    route->outflow.paused = message->paused;
    actor_wake(&route->actor);
  } else if (message->type == MESSAGE_ROLL_CALL) {
    session_send(session, &(struct message){.type = MESSAGE_ROLL_CALL});
  } else if (message->type == MESSAGE_FINISHED && route->stage == STAGE_FINISHING) {
    advance(route, STAGE_FINISHED);
  } else if (message->type == MESSAGE_VERDICT && route->stage == STAGE_FINISHED) {
    route->sender->verdict.tuples_sent += message->verdict.tuples_sent;
    for (size_t cause = 0; cause < MISS_CAUSES; cause++)
      route->sender->verdict.tuples_arrived[cause] += message->verdict.tuples_arrived[cause];
    advance(route, STAGE_WHOLE);
  }
}

static void step_joining(struct route *route) {
  const struct party_config *config = config_of(route);
  struct node *node = node_of(route);
  if (route->dial.attempts &&
      actor_due(&route->actor, route->sender->party.opened_at + config->join_timeout, node->now)) {
    FAIL_SENDER(route, ASK_ERROR_TIMEOUT, "timed out after %g s joining task \"%s\" at %s: %s",
                seconds_of(config->join_timeout), config->task.name, route->dial.where,
                route->dial.problem);
    return;
  }
  actor_wake_by(&route->actor, route->sender->party.opened_at + config->join_timeout);
  struct message join = {
      .type = MESSAGE_JOIN,
      .join = {config->task, route->sender->rank, .has_rank = route->sender->has_rank}};
  join.join.task.partition = route->partition;
  join.join.is_repeat = route->sender->routes[0].welcome.is_repeat && route->sender->has_rank;
  if (config_of(route)->backend.required)
    snprintf(join.join.backend, sizeof join.join.backend, "%s", config_of(route)->backend.required);
  if (!dial_step(&route->dial, &route->session, &route->actor, node, config->timeout, &join))
    FAIL_SENDER(route, ASK_ERROR_MEMORY, "out of memory");
}

/* Frames get no answer. A receiver that has also missed its pings is the likelier cause. */
static void fail_unanswered(struct route *route, const char *what) {
  uint64_t timeout = config_of(route)->timeout;
  struct address_text to = address_show(&route->probe.to);
  char silence[48];
  snprintf(silence, sizeof silence, "silent for %g s", seconds_of(timeout));
  if (session_silence(&route->session) > timeout / 2)
    fail_silent(route, silence);
  else if (probe_only_small_frames_pass(&route->probe, node_of(route)->now, timeout))
    FAIL_SENDER(
        route, ASK_ERROR_TIMEOUT,
        "UDP frames of %zu bytes have vanished for %g s on their way to the receiver at %s, "
        "though small ones arrive: did the path's MTU shrink?",
        route->probe.frame_limit, seconds_of(timeout), route->dial.where);
  else if (route->leased && route->welcome.hop.kind != ADDRESS_NONE)
    FAIL_SENDER(route, ASK_ERROR_SWITCH,
                "%s through the switch at %s went unanswered for %g s, though the receiver at %s "
                "answers over TCP",
                what, to.text, seconds_of(timeout), route->dial.where);
  else if (route->leased && route->welcome.crossing[0] && route->stage == STAGE_SENDING)
    FAIL_SENDER(
        route, ASK_ERROR_SWITCH,
        "%s through %s went unanswered for %g s, though the receiver at %s answers over TCP", what,
        route->welcome.crossing, seconds_of(timeout), route->dial.where);
  else
    FAIL_SENDER(route, ASK_ERROR_TIMEOUT,
                "%s to the receiver at %s went unanswered for %g s, though it answers over TCP: is "
                "UDP blocked?",
                what, route->dial.where, seconds_of(timeout));
}

static void start_sending(struct route *route) {
  outflow_start(&route->outflow, &route->probe, &route->welcome, route->leased,
                config_of(route)->timeout);
  route->sender->terms[route->partition] = (struct packing_terms){
      route->welcome.layout, allowance_largest_value(&route->outflow.allowance)};
  node_log(node_of(route), ASK_LOG_INFO, "joined task \"%s\" at %s as rank %u: frames of %zu bytes",
           config_of(route)->task.name, route->dial.where, route->sender->rank,
           route->probe.frame_limit);
  route->progress_at = node_of(route)->now;
  advance(route, STAGE_SENDING);
}

static void step_probing(struct route *route) {
  struct node *node = node_of(route);
  uint64_t timeout = config_of(route)->timeout;
  bool unanswered = !route->probe.frame_limit;
  uint64_t give_up_on_hop = route->welcomed_at + party_patience_with_switch(&route->sender->party);
  if (route->leased && route->missed_switch) {
    MARK("sender: probe missed the switch");
    node_log(node, ASK_LOG_INFO, "the path to %s does not cross its switch", route->dial.where);
    start_probe(route, false);
  } else if (route->leased && unanswered && route->welcome.hop.kind != ADDRESS_NONE &&
             actor_due(&route->actor, give_up_on_hop, node->now)) {
    MARK("sender: gives up on the switch");
    node_log(node, ASK_LOG_WARN, "no answer over UDP through the switch at %s; sending without it",
             address_show(&route->probe.to).text);
    start_probe(route, false);
  } else if (unanswered && actor_due(&route->actor, route->welcomed_at + timeout, node->now)) {
    fail_unanswered(route, "UDP probes");
  } else if (probe_step(&route->probe, node, &route->actor)) {
    start_sending(route);
  }
}

static void tell_progress(struct route *route) {
  uint64_t now = node_of(route)->now;
  if (!actor_due(&route->actor, next_report_after(route->progress_at), now))
    return;
  uint64_t acknowledged = route->tuples_sent - outflow_tuples_pending(&route->outflow);
  uint64_t added = acknowledged - route->progress.tuples_acknowledged;
  struct message_progress progress = {acknowledged, rate_of(added, now - route->progress_at),
                                      route->outflow.resends};
  if (memcmp(&progress, &route->progress, sizeof progress) != 0)
    session_send(&route->session,
                 &(struct message){.type = MESSAGE_PROGRESS, .progress = progress});
  route->progress = progress;
  route->progress_at = now;
  actor_wake_by(&route->actor, next_report_after(now));
}

static void step_sending(struct route *route) {
  struct node *node = node_of(route);
  if (route->sender->finishing && !outflow_backlog(&route->outflow)) {
    const struct sender *sender = route->sender;
    struct message_finish finish = {
        sender_needs_input_digest(sender) ? sender->input_digest : route->digest, sender->tuples_in,
        route->tuples_sent, .resends = route->outflow.resends};
    memcpy(finish.declared, sender->declared, sizeof finish.declared);
    session_send(&route->session, &(struct message){.type = MESSAGE_FINISH, .finish = finish});
    advance(route, STAGE_FINISHING);
    return;
  }
  if (route->welcome.is_repeat)
    return;
  outflow_step(&route->outflow, node, &route->actor);
  tell_progress(route);
  uint64_t since = outflow_waiting_since(&route->outflow);
  if (since == NEVER)
    return;
  probe_explain_stall(&route->probe, node, &route->actor, since, config_of(route)->timeout);
  if (actor_due(&route->actor, since + config_of(route)->timeout, node->now))
    fail_unanswered(route, "data sent over UDP");
}

static void run_route(struct actor *actor) {
  struct route *route = CONTAINER_OF(actor, struct route, actor);
  if (route->sender->party.failure.status)
    return;
  if (route->stage == STAGE_JOINING)
    step_joining(route);
  else if (route->stage == STAGE_PROBING)
    step_probing(route);
  else if (route->stage == STAGE_SENDING)
    step_sending(route);
}

void route_init(struct route *route, struct sender *sender, uint32_t partition,
                const struct endpoint *receiver) {
  route->sender = sender;
  route->partition = partition;
  route->session.on_message = on_message;
  route->sink.on_frame = on_frame;
  dial_init(&route->dial, receiver);
}

void route_start(struct route *route) {
  actor_start(&route->actor, &node_of(route)->schedule, run_route);
}

void route_stop(struct route *route, const struct failure *why) {
  actor_stop(&route->actor);
  session_end(&route->session, why);
  node_remove_sink(node_of(route), SINKS_OF_SENDERS, &route->sink);
  outflow_free(&route->outflow);
}
