#include "core/task/send/member_route.h"

#include <stdio.h>

#define PAUSE_BEFORE_REJOIN (10 * MILLISECOND)
#define BETWEEN_WARNINGS (600 * SECOND)

void route_end_segment(struct route *route) {
  route->segments->latest.types = route->config.orders->types;
  memcpy(route->segments->latest.declared, route->config.orders->finish.declared, NAME_SIZE);
  if (!route->welcome.is_repeat && !segments_close(route->segments))
    FAIL_SENDER(route, ASK_ERROR_MEMORY, "out of memory");
  route_update_totals(route);
}

void route_checkpoint(struct route *route, const struct checkpoint *checkpoint, bool ends_segment) {
  segments_note(route->segments, checkpoint);
  if (ends_segment)
    route_end_segment(route);
}

void route_start_segments(struct route *route, const struct message_member *member) {
  if (!route->segments && !(route->segments = segments_new(node_of(route), &route->actor, member)))
    FAIL_SENDER(route, ASK_ERROR_MEMORY, "out of memory");
  else
    segments_start(route->segments, &route->leaf.terms, route->leaf.via, member);
}

/* The blocks in its log are made for the first welcome's terms. */
void route_on_welcome_back(struct route *route, const struct message_welcome *welcome) {
  if (!welcome->member.number || welcome->shards != route->welcome.shards) {
    FAIL_SENDER(route, ASK_ERROR_REFUSED, "the receiver at %s has come back with other terms",
                route->dial.where);
    return;
  }
  node_log(node_of(route), route->warned_at ? ASK_LOG_WARN : ASK_LOG_INFO,
           "joined task \"%s\" at %s again", config_of(route)->task.name, route->dial.where);
  route->welcome.token = welcome->token;
  route->welcome.hub = welcome->hub;
  route->stream_state = STREAM_IS_UP;
  route->replays++;
  route_prepare_leaf(route);
  route_set_paused(route, welcome->paused);
  route_start_segments(route, &welcome->member);
}

/* A stream's receiver may be restarted after any failure, and goes on from its state file. */
bool route_may_rejoin(const struct route *route, const struct message_end *end) {
  if (!route->segments || route->stream.peer.kind == ADDRESS_LOCAL)
    return false;
  return end->lost || end_is_silence_notice(end) || end->status == ASK_ERROR_SWITCH ||
         (route->welcome.window && end->status != ASK_ERROR_REFUSED);
}

void route_plan_rejoin(struct route *route, const char *reason) {
  route->stream_state = STREAM_IS_OVER;
  route->lost_at = node_of(route)->now;
  route->warned_at = 0;
  snprintf(route->dial.problem, sizeof route->dial.problem, "%s", reason);
  actor_wake(&route->actor);
}

/* One whose input has no end waits for as long as it takes, but says so. */
static void await_receiver(struct route *route) {
  const struct party_config *config = config_of(route);
  uint64_t now = node_of(route)->now;
  bool is_endless = route->welcome.window && !route->config.orders->is_finishing &&
                    !route->segments->has_unordered_input && !config->has_join_timeout;
  if (!is_endless && actor_due(&route->actor, route->lost_at + config->join_timeout, now)) {
    FAIL_SENDER(route, ASK_ERROR_TIMEOUT,
                "lost the receiver at %s, and it did not come back within %g s: %s",
                route->dial.where, seconds_of(config->join_timeout), route->dial.problem);
  } else if (actor_due(&route->actor,
                       route->warned_at ? route->warned_at + BETWEEN_WARNINGS
                                        : route->lost_at + SECOND,
                       now)) {
    node_log(node_of(route), ASK_LOG_WARN, "waiting for the receiver at %s to come back: %s",
             route->dial.where, route->dial.problem);
    route->warned_at = now;
    actor_wake(&route->actor);
  }
}

static void rejoin(struct route *route) {
  static const struct failure why = {ASK_ERROR_SWITCH, "its feed has ended"};
  MARK("sender: joins again");
  segments_stop(route->segments, &why);
  stream_close(&route->stream, &why);
  stream_init(&route->stream, node_of(route), &route->actor, config_of(route)->timeout,
              route->stream.on_message);
  route->stream_state = STREAM_REJOINS;
  route->dial.retry_at = node_of(route)->now + PAUSE_BEFORE_REJOIN;
}

static void finish_segments(struct route *route) {
  const struct message_finish *finish = &route->config.orders->finish;
  struct checkpoint *last = &route->segments->latest;
  if (route->welcome.is_repeat && finish->tuples_in != route->welcome.member.tuples_left)
    FAIL_SENDER(route, ASK_ERROR_REFUSED,
                "a sender with this id has finished already, and had other input");
  last->is_last = true;
  last->counts.tuples_in = finish->tuples_in;
  route->finishing_since = node_of(route)->now;
  route->lost_at = MAX(route->lost_at, route->finishing_since);
  route_end_segment(route);
  route_advance(route, STAGE_FINISHING);
}

/* One that is stopped, and whose records are all safe, has only a goodbye left to say. */
static bool may_leave_unheard(struct route *route) {
  const struct segments *segments = route->segments;
  return route->welcome.window && segments->latest.is_stopping &&
         route->stream_state != STREAM_IS_UP && !segments_hold_records(segments) &&
         actor_due(&route->actor, route->finishing_since + SECOND, node_of(route)->now);
}

/* A verdict shows that all is safe, though the word of that may have been lost. */
void route_step_segments(struct route *route) {
  struct segments *segments = route->segments;
  uint64_t timeout = config_of(route)->timeout;
  /* A receiver saves nothing while its program has a window. */
  bool may_await_itself = route->stream.peer.kind == ADDRESS_LOCAL && route->welcome.saves;
  if (route->stage == STAGE_PROBING)
    route_advance(route, STAGE_SENDING);
  if (route->stage == STAGE_SENDING && route->config.orders->is_finishing)
    finish_segments(route);
  if (route->stage == STAGE_FINISHING &&
      (!segments->log || route->has_verdict || may_leave_unheard(route))) {
    segments_stop(segments, &(struct failure){0});
    route_advance(route,
                  route->welcome.window || route->has_verdict ? STAGE_WHOLE : STAGE_FINISHED);
  }
  if (route->stage == STAGE_WHOLE || route->has_verdict) {
    stream_close(&route->stream, &(struct failure){0});
    return;
  }
  if (route->stage == STAGE_FINISHING && route->welcome.window &&
      (segments->latest.is_stopping || may_await_itself) &&
      actor_due(&route->actor, route->finishing_since + timeout, node_of(route)->now))
    FAIL_SENDER(route, ASK_ERROR_TIMEOUT,
                "the receiver at %s has not committed the last records within %g s",
                route->dial.where, seconds_of(timeout));
  segments_step(segments, route->stream.is_paused, route->config.orders->log_fills);
  if (segments->loss.status && route->stream_state == STREAM_IS_UP)
    route_plan_rejoin(route, segments->loss.message);
  if (route->stream_state == STREAM_IS_OVER)
    rejoin(route);
  if (route->stream_state == STREAM_REJOINS) {
    await_receiver(route);
    route_dial(route);
  }
  route_update_totals(route);
}
