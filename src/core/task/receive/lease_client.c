#include "core/task/receive/lease_client.h"

#include "core/agg/op.h"

#include <stdio.h>

/* Leaves epochs far from the two that rows use as signs. */
#define LAST_CHOSEN_EPOCH (UINT32_C(1) << 31)

void lease_client_end(struct lease_client *lease) {
  lease->stage = LEASE_OVER;
  swap_policy_free(&lease->policy);
  session_end(&lease->session, &(struct failure){0});
  node_remove_sink(lease->party->node, SINKS_OF_RECEIVERS, &lease->sink);
}

static void go_without(struct lease_client *lease, const char *reason) {
  node_log(lease->party->node, ASK_LOG_WARN, "task \"%s\" runs without the switch at %s: %s",
           lease->party->config.task.name, lease->dial.where, reason);
  lease_client_end(lease);
}

/* Before any sender has joined, the switch holds nothing, so `auto` can do without it. */
static void fail_opening(struct lease_client *lease, const struct failure *why) {
  const char *required = lease->party->config.backend.required;
  if (required || why->status == ASK_ERROR_MEMORY) {
    fail(&lease->party->failure, why->status, "cannot use backend %s at %s: %s",
         required ? required : "auto", lease->dial.where, why->message);
    return;
  }
  MARK("receiver: the switch is down at opening");
  snprintf(lease->terms.refusal, sizeof lease->terms.refusal, "%.255s", why->message);
  lease->terms.backend[0] = '\0';
  lease->crossing[0] = '\0';
  lease->drain.cells = 0;
  go_without(lease, why->message);
}

static void on_drained(struct lease_client *lease) {
  uint64_t drained = lease->drain.cells_drained - lease->cells_before_drain;
  uint64_t new_keys = merge_count_keys(lease->merge) - lease->keys_before_drain;
  swap_policy_on_drained(&lease->policy, drained - MIN(drained, new_keys));
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct lease_client *lease = CONTAINER_OF(sink, struct lease_client, sink);
  if (!(frame->header.flags & FLAG_STAMPED))
    return;
  if (lease->stage == LEASE_ATTACHING && frame->header.type == FRAME_ATTACH) {
    probe_on_answer(&lease->probe, frame, lease->party->node->now);
  } else if (frame->header.type == FRAME_ATTACH) {
    probe_on_late_answer(&lease->probe, frame, lease->party->node->now);
  } else if (!drain_idle(&lease->drain)) {
    drain_on_reply(&lease->drain, frame);
    if (drain_idle(&lease->drain))
      on_drained(lease);
  }
  actor_wake(&lease->party->actor);
}

static void on_terms(struct lease_client *lease, const struct message_terms *terms) {
  struct party *party = lease->party;
  uint32_t asked_for = lease->terms.cells;
  lease->terms = *terms;
  if (backend_choice_check(party->config.backend, terms->backend, lease->dial.where,
                           &party->failure))
    return;
  if (!terms->cells) {
    struct failure why = {0};
    fail(&why, ASK_ERROR_SWITCH, "%s", terms->refusal);
    if (terms->is_down)
      fail_opening(lease, &why);
    else if (terms->refusal[0])
      go_without(lease, terms->refusal);
    else
      lease_client_end(lease);
    return;
  }
  if (terms->cells < asked_for)
    node_log(party->node, ASK_LOG_INFO,
             "task \"%s\" got %u of the %u cells that it asked for; see the switch's --lease-cells",
             party->config.task.name, terms->cells, asked_for);
  if (terms->on_path)
    snprintf(lease->crossing, sizeof lease->crossing, "the %s switch controlled from %.160s",
             terms->backend,
             link_is_local(lease->session.link) ? "the receiver" : lease->dial.where);
  lease->stage = LEASE_ATTACHING;
  lease->session.timeout = party->config.timeout;
  lease->sink.generation = terms->generation;
  if (!node_add_sink(party->node, SINKS_OF_RECEIVERS, &lease->sink))
    fail_no_memory(&party->failure);
  /* The switch learns from these frames where to forward to. */
  struct header header = {
      .type = FRAME_ATTACH, .generation = terms->generation, .index = terms->index};
  probe_start(&lease->probe, party->node, &header, &lease->session.link->peer,
              party->config.timeout);
  drain_init(&lease->drain, party->node, &lease->probe, lease->merge, terms->layout, terms->cells);
  swap_policy_init(&lease->policy, terms->layout, terms->cells, lease->merge->table.seed);
}

static void on_end(struct lease_client *lease, const struct message_end *end) {
  struct party *party = lease->party;
  int status = dial_status(end, ASK_ERROR_SWITCH);
  struct failure why = {0};
  fail(&why, status, "%s", end->text);
  if (lease->stage == LEASE_HELD)
    fail(&party->failure, status, "lost the switch at %s: %s", lease->dial.where, end->text);
  else if (lease->stage == LEASE_ATTACHING || !dial_retries(&lease->dial, end, party->node->now))
    fail_opening(lease, &why);
}

static void on_message(struct session *session, const struct message *message) {
  struct lease_client *lease = CONTAINER_OF(session, struct lease_client, session);
  if (message->type == MESSAGE_END)
    on_end(lease, &message->end);
  else if (message->type == MESSAGE_TERMS && lease->stage == LEASE_ASKING)
    on_terms(lease, &message->terms);
  else if (message->type == MESSAGE_GRANTED && lease->stage == LEASE_HELD)
    lease->on_granted(lease, &message->grant);
  actor_wake(&lease->party->actor);
}

void lease_client_start(struct lease_client *lease, struct party *party, struct merge *merge,
                        const struct lease_request *request,
                        void (*on_granted)(struct lease_client *, const struct message_channel *)) {
  *lease = (struct lease_client){.party = party,
                                 .merge = merge,
                                 .on_granted = on_granted,
                                 .terms = {.cells = request->cells, .layout = request->layout},
                                 .session.on_message = on_message,
                                 .sink.on_frame = on_frame};
  dial_init(&lease->dial, &request->controller);
}

static bool overdue(struct lease_client *lease, uint64_t since) {
  struct party *party = lease->party;
  return actor_due(&party->actor, since + party->config.timeout, party->node->now);
}

/* A switch that was asked for by name gets the whole timeout. */
static uint64_t patience_at_opening(const struct party *party) {
  return party->config.backend.required ? party->config.timeout : party_patience_with_switch(party);
}

static void fail_unanswered(struct lease_client *lease) {
  struct party *party = lease->party;
  if (probe_only_small_frames_pass(&lease->probe, party->node->now, party->config.timeout))
    fail(&party->failure, ASK_ERROR_SWITCH,
         "UDP frames of %zu bytes have vanished for %g s between here and the switch at %s, though "
         "small ones arrive: did the path's MTU shrink?",
         lease->probe.frame_limit, seconds_of(party->config.timeout), lease->dial.where);
  bool is_silent = session_silence(&lease->session) > party->config.timeout / 2;
  fail(&party->failure, ASK_ERROR_SWITCH,
       is_silent ? "lost the switch at %s: silent for %g s"
                 : "the switch at %s gave no answer over UDP for %g s, though it answers over TCP",
       lease->dial.where, seconds_of(party->config.timeout));
}

static void step_asking(struct lease_client *lease) {
  struct party *party = lease->party;
  /* One that answers may need a while to set up its cells. */
  bool answers = session_is_answered(&lease->session) &&
                 session_silence(&lease->session) < party->config.timeout / 2;
  uint64_t patience = answers ? party->config.timeout : patience_at_opening(party);
  if (actor_due(&party->actor, party->opened_at + patience, party->node->now) &&
      lease->dial.attempts) {
    struct failure why = {0};
    if (answers)
      fail(&why, ASK_ERROR_SWITCH,
           "the switch answers, but has not set up the cells within %g s: ask for fewer",
           seconds_of(patience));
    fail(&why, ASK_ERROR_SWITCH, "cannot reach the switch within %g s: %s", seconds_of(patience),
         lease->dial.problem);
    fail_opening(lease, &why);
    return;
  }
  struct message ask = {.type = MESSAGE_LEASE,
                        .lease = {.op = op_arithmetic(party->config.task.op),
                                  .layout = lease->terms.layout,
                                  .cells = lease->terms.cells,
                                  .expiry = party->config.timeout,
                                  .allows_clear = party->config.backend.required != NULL}};
  memcpy(ask.lease.task, party->config.task.name, sizeof ask.lease.task);
  bool is_dialled = lease->session.link;
  if (!dial_step(&lease->dial, &lease->session, &party->actor, party->node, party->config.timeout,
                 &ask))
    fail_no_memory(&party->failure);
  if (!is_dialled) /* The pong tells a slow switch from a silent one. */
    session_send(&lease->session, &(struct message){.type = MESSAGE_PING});
}

static void step_attaching(struct lease_client *lease) {
  struct party *party = lease->party;
  uint64_t patience = patience_at_opening(party);
  if (!lease->probe.frame_limit &&
      actor_due(&party->actor, lease->probe.started_at + patience, party->node->now)) {
    struct failure why = {0};
    fail(&why, ASK_ERROR_SWITCH, "the switch granted cells, but gave no answer over UDP for %g s",
         seconds_of(patience));
    fail_opening(lease, &why);
  } else if (probe_step(&lease->probe, party->node, &party->actor)) {
    lease->stage = LEASE_HELD;
  }
}

static void step_held(struct lease_client *lease, bool senders_done) {
  struct drain *drain = &lease->drain;
  if (drain_idle(drain) && drain->is_last) {
    lease_client_end(lease);
    return;
  }
  bool swap_pays = swap_policy_wants_swap(&lease->policy) && drain->epoch < LAST_CHOSEN_EPOCH;
  if (drain_idle(drain) && (senders_done || swap_pays)) {
    drain->is_last = senders_done;
    lease->cells_before_drain = drain->cells_drained;
    lease->keys_before_drain = merge_count_keys(lease->merge);
    drain_begin(drain, senders_done ? NULL : swap_policy_on_swap(&lease->policy));
  }
  drain_step(drain, &lease->party->actor);
  if (drain_idle(drain))
    return;
  struct party *party = lease->party;
  probe_explain_stall(&lease->probe, party->node, &party->actor, drain->progress_at,
                      party->config.timeout);
  if (overdue(lease, drain->progress_at))
    fail_unanswered(lease);
}

void lease_client_step(struct lease_client *lease, bool senders_done) {
  if (lease->stage == LEASE_ASKING)
    step_asking(lease);
  else if (lease->stage == LEASE_ATTACHING)
    step_attaching(lease);
  else if (lease->stage == LEASE_HELD)
    step_held(lease, senders_done);
}

void lease_client_ask_channel(struct lease_client *lease, uint32_t rank) {
  session_send(&lease->session, &(struct message){.type = MESSAGE_GRANT, .grant.rank = rank});
}

void lease_client_return_channel(struct lease_client *lease, struct channel_grant channel) {
  session_send(&lease->session,
               &(struct message){.type = MESSAGE_REVOKE, .grant.channel = channel});
}

ask_address lease_client_hop(const struct lease_client *lease) {
  bool is_hop = !lease->terms.on_path && lease->probe.to.kind != ADDRESS_LOCAL;
  return is_hop ? lease->probe.to : (ask_address){0};
}
