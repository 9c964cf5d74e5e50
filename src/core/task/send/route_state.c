#include "core/task/send/route_state.h"

#include <stdio.h>

void route_advance(struct route *route, enum sender_stage stage) {
  route->config.totals->at_stage[route->stage]--;
  route->config.totals->at_stage[stage]++;
  route->stage = stage;
  actor_wake(&route->actor);
  actor_wake(&route->config.party->actor);
}

void route_update_totals(struct route *route) {
  struct route_totals *totals = route->config.totals;
  size_t backlog = route->stream.unsent.bytes + route->leaf.unsent.bytes + route->replay.bytes +
                   row_sender_unsent(&route->rows);
  size_t logged = route->rows.log.bytes + row_sender_pending(&route->rows).bytes -
                  row_sender_unsent(&route->rows) + route->leaf.log.bytes +
                  (route->segments ? route->segments->logged : 0);
  if (backlog < route->backlog || logged != route->logged)
    actor_wake(&route->config.party->actor);
  totals->backlog += backlog - route->backlog;
  totals->logged += logged - route->logged;
  route->backlog = backlog;
  route->logged = logged;
}

void route_set_paused(struct route *route, bool is_paused) {
  if (route->store)
    route->config.totals->paused_in_memory +=
        (uint32_t)is_paused - (uint32_t)route->stream.is_paused;
  stream_pause(&route->stream, is_paused);
  row_sender_pause(&route->rows, is_paused);
  actor_wake(&route->config.party->actor);
}

/* A receiver in this node has nothing to gain from a leaf. */
static bool may_use_leaf(const struct route *route) {
  return route->stream.peer.kind != ADDRESS_LOCAL && !route->welcome.is_repeat &&
         !config_of(route)->backend.avoids_switch;
}

/* Nor has one on this host from a switch on another. */
void route_on_hub(struct route *route, struct hub hub) {
  const ask_address *receiver = &route->stream.peer;
  if (!may_use_leaf(route) || (address_is_loopback(receiver) && !address_is_loopback(&hub.address)))
    hub = (struct hub){0};
  hub.address = address_told_by(hub.address, receiver);
  route->leaf.terms.hub = hub;
  if (route->segments)
    route->segments->terms.hub = hub;
}

void route_prepare_leaf(struct route *route) {
  const struct message_welcome *welcome = &route->welcome;
  const struct endpoint *via = &route->config.orders->via;
  route->leaf = (struct leaf_sender){
      node_of(route),
      &route->actor,
      &route->stream,
      via->count && may_use_leaf(route) ? via : NULL,
      {welcome->token, .receiver = route->stream.peer, .schema = welcome->schema,
       route->config.partition, welcome->shards, welcome->senders,
       .timeout = config_of(route)->timeout, .window = welcome->window},
      .rank = welcome->rank};
  memcpy(route->leaf.terms.task, config_of(route)->task.name, sizeof route->leaf.terms.task);
  route_on_hub(route, welcome->hub);
}

void route_dial(struct route *route) {
  const struct party_config *config = config_of(route);
  const struct route_orders *orders = route->config.orders;
  struct node *node = node_of(route);
  struct session *session = stream_session(&route->stream);
  if (!route->segments &&
      actor_due(&route->actor, route->config.party->opened_at + config->join_timeout, node->now) &&
      route->dial.attempts) {
    FAIL_SENDER(route, ASK_ERROR_TIMEOUT, "timed out after %g s joining task \"%s\" at %s: %s",
                seconds_of(config->join_timeout), config->task.name, route->dial.where,
                route->dial.problem);
    return;
  }
  struct message join = {.type = MESSAGE_JOIN,
                         .join = {stream_next_attempt(&route->stream), config->task, orders->rank,
                                  orders->has_rank,
                                  .is_repeat = orders->is_repeat && orders->has_rank}};
  join.join.task.partition = route->config.partition;
  memcpy(join.join.id, orders->id, sizeof join.join.id);
  join.join.member.incarnation = orders->incarnation;
  if (route->segments) {
    join.join.rank = ANY_RANK;
    join.join.member.is_rejoin = true;
    join.join.member.safe = route->segments->safe;
    join.join.member.digest_safe = route->segments->digest_safe;
  }
  if (config->backend.required)
    snprintf(join.join.backend, sizeof join.join.backend, "%s", config->backend.required);
  if (!dial_step(&route->dial, session, &route->actor, node, config->timeout, &join))
    FAIL_SENDER(route, ASK_ERROR_MEMORY, "out of memory");
}
