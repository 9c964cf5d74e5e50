#include "core/tenancy.h"

#include "core/op.h"

#include <stdio.h>

/* Leaves epochs far from the two that rows use as signs. */
#define LAST_CHOSEN_EPOCH (UINT32_C(1) << 31)

void tenancy_end(struct tenancy *tenancy) {
  tenancy->stage = TENANCY_OVER;
  swap_policy_free(&tenancy->policy);
  session_end(&tenancy->session, &(struct failure){0});
  node_remove_sink(tenancy->party->node, SINKS_OF_RECEIVERS, &tenancy->sink);
}

static void go_without(struct tenancy *tenancy, const char *reason) {
  node_log(tenancy->party->node, ASK_LOG_WARN, "task \"%s\" runs without the switch at %s: %s",
           tenancy->party->config.task.name, tenancy->dial.where, reason);
  tenancy_end(tenancy);
}

/* Before any sender has joined, the switch holds nothing, so `auto` can do without it. */
static void fail_opening(struct tenancy *tenancy, const struct failure *why) {
  const char *required = tenancy->party->node->backend.required;
  if (required || why->status == ASK_ERROR_MEMORY) {
    fail(&tenancy->party->failure, why->status, "cannot use backend %s at %s: %s",
         required ? required : "auto", tenancy->dial.where, why->message);
    return;
  }
  MARK("receiver: the switch is down at opening");
  snprintf(tenancy->terms.refusal, sizeof tenancy->terms.refusal, "%.255s", why->message);
  tenancy->terms.backend[0] = '\0';
  tenancy->crossing[0] = '\0';
  tenancy->drain.cells = 0;
  go_without(tenancy, why->message);
}

static void on_drained(struct tenancy *tenancy) {
  uint64_t drained = tenancy->drain.cells_drained - tenancy->cells_before_drain;
  uint64_t new_keys = merge_count_keys(tenancy->merge) - tenancy->keys_before_drain;
  swap_policy_on_drained(&tenancy->policy, drained - MIN(drained, new_keys));
}

static void on_frame(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct tenancy *tenancy = CONTAINER_OF(sink, struct tenancy, sink);
  if (!(frame->header.flags & FLAG_STAMPED))
    return;
  if (tenancy->stage == TENANCY_ATTACHING && frame->header.type == FRAME_ATTACH) {
    probe_on_answer(&tenancy->probe, frame, tenancy->party->node->now);
  } else if (frame->header.type == FRAME_ATTACH) {
    probe_on_late_answer(&tenancy->probe, frame, tenancy->party->node->now);
  } else if (!drain_idle(&tenancy->drain)) {
    drain_on_reply(&tenancy->drain, frame);
    if (drain_idle(&tenancy->drain))
      on_drained(tenancy);
  }
  actor_wake(&tenancy->party->actor);
}

static void on_terms(struct tenancy *tenancy, const struct message_terms *terms) {
  struct party *party = tenancy->party;
  uint32_t asked_for = tenancy->terms.cells;
  tenancy->terms = *terms;
  if (node_check_backend(party->node, terms->backend, tenancy->dial.where, &party->failure))
    return;
  if (!terms->cells) {
    struct failure why = {0};
    fail(&why, ASK_ERROR_SWITCH, "%s", terms->refusal);
    if (terms->is_down)
      fail_opening(tenancy, &why);
    else if (terms->refusal[0])
      go_without(tenancy, terms->refusal);
    else
      tenancy_end(tenancy);
    return;
  }
  if (terms->cells < asked_for)
    node_log(party->node, ASK_LOG_INFO,
             "task \"%s\" got %u of the %u cells that it asked for; see the switch's --lease-cells",
             party->config.task.name, terms->cells, asked_for);
  if (terms->on_path)
    snprintf(tenancy->crossing, sizeof tenancy->crossing, "the %s switch controlled from %.160s",
             terms->backend,
             link_is_local(tenancy->session.link) ? "the receiver" : tenancy->dial.where);
  tenancy->stage = TENANCY_ATTACHING;
  tenancy->session.timeout = party->config.timeout;
  tenancy->sink.generation = terms->generation;
  if (!node_add_sink(party->node, SINKS_OF_RECEIVERS, &tenancy->sink))
    fail_no_memory(&party->failure);
  /* The switch learns from these frames where to forward to. */
  struct header header = {
      .type = FRAME_ATTACH, .generation = terms->generation, .index = terms->index};
  probe_start(&tenancy->probe, party->node, &header, &tenancy->session.link->peer,
              party->config.timeout);
  drain_init(&tenancy->drain, party->node, &tenancy->probe, tenancy->merge, terms->layout,
             terms->cells);
  swap_policy_init(&tenancy->policy, terms->layout, terms->cells, tenancy->merge->table.seed);
}

static void on_end(struct tenancy *tenancy, const struct message_end *end) {
  struct party *party = tenancy->party;
  int status = dial_status(end, ASK_ERROR_SWITCH);
  struct failure why = {0};
  fail(&why, status, "%s", end->text);
  if (tenancy->stage == TENANCY_HELD)
    fail(&party->failure, status, "lost the switch at %s: %s", tenancy->dial.where, end->text);
  else if (tenancy->stage == TENANCY_ATTACHING ||
           !dial_retries(&tenancy->dial, end, party->node->now))
    fail_opening(tenancy, &why);
}

static void on_message(struct session *session, const struct message *message) {
  struct tenancy *tenancy = CONTAINER_OF(session, struct tenancy, session);
  if (message->type == MESSAGE_END)
    on_end(tenancy, &message->end);
  else if (message->type == MESSAGE_TERMS && tenancy->stage == TENANCY_ASKING)
    on_terms(tenancy, &message->terms);
  else if (message->type == MESSAGE_GRANTED && tenancy->stage == TENANCY_HELD)
    tenancy->on_granted(tenancy, &message->grant);
  actor_wake(&tenancy->party->actor);
}

void tenancy_start(struct tenancy *tenancy, struct party *party, struct merge *merge,
                   const struct tenancy_request *request,
                   void (*on_granted)(struct tenancy *, const struct message_channel *)) {
  *tenancy = (struct tenancy){.party = party,
                              .merge = merge,
                              .on_granted = on_granted,
                              .terms = {.cells = request->cells, .layout = request->layout},
                              .session.on_message = on_message,
                              .sink.on_frame = on_frame};
  dial_init(&tenancy->dial, &request->controller);
}

static bool overdue(struct tenancy *tenancy, uint64_t since) {
  struct party *party = tenancy->party;
  return actor_due(&party->actor, since + party->config.timeout, party->node->now);
}

/* A switch that was asked for by name gets the whole timeout. */
static uint64_t patience_at_opening(const struct party *party) {
  return party->node->backend.required ? party->config.timeout : party_patience_with_switch(party);
}

static void fail_unanswered(struct tenancy *tenancy) {
  struct party *party = tenancy->party;
  if (probe_only_small_frames_pass(&tenancy->probe, party->node->now, party->config.timeout))
    fail(&party->failure, ASK_ERROR_SWITCH,
         "UDP frames of %zu bytes have vanished for %g s between here and the switch at %s, though "
         "small ones arrive: did the path's MTU shrink?",
         tenancy->probe.frame_limit, seconds_of(party->config.timeout), tenancy->dial.where);
  bool is_silent = session_silence(&tenancy->session) > party->config.timeout / 2;
  fail(&party->failure, ASK_ERROR_SWITCH,
       is_silent ? "lost the switch at %s: silent for %g s"
                 : "the switch at %s gave no answer over UDP for %g s, though it answers over TCP",
       tenancy->dial.where, seconds_of(party->config.timeout));
}

static void step_asking(struct tenancy *tenancy) {
  struct party *party = tenancy->party;
  /* One that answers may need a while to set up its cells. */
  bool answers = session_is_answered(&tenancy->session) &&
                 session_silence(&tenancy->session) < party->config.timeout / 2;
  uint64_t patience = answers ? party->config.timeout : patience_at_opening(party);
  if (actor_due(&party->actor, party->opened_at + patience, party->node->now) &&
      tenancy->dial.attempts) {
    struct failure why = {0};
    if (answers)
      fail(&why, ASK_ERROR_SWITCH,
           "the switch answers, but has not set up the cells within %g s: ask for fewer",
           seconds_of(patience));
    fail(&why, ASK_ERROR_SWITCH, "cannot reach the switch within %g s: %s", seconds_of(patience),
         tenancy->dial.problem);
    fail_opening(tenancy, &why);
    return;
  }
  struct message ask = {.type = MESSAGE_LEASE,
                        .lease = {.op = op_arithmetic(party->config.task.op),
                                  .layout = tenancy->terms.layout,
                                  .cells = tenancy->terms.cells,
                                  .expiry = party->config.timeout}};
  memcpy(ask.lease.task, party->config.task.name, sizeof ask.lease.task);
  bool is_dialled = tenancy->session.link;
  if (!dial_step(&tenancy->dial, &tenancy->session, &party->actor, party->node,
                 party->config.timeout, &ask))
    fail_no_memory(&party->failure);
  if (!is_dialled) /* The pong tells a slow switch from a silent one. */
    session_send(&tenancy->session, &(struct message){.type = MESSAGE_PING});
}

static void step_attaching(struct tenancy *tenancy) {
  struct party *party = tenancy->party;
  uint64_t patience = patience_at_opening(party);
  if (!tenancy->probe.frame_limit &&
      actor_due(&party->actor, tenancy->probe.started_at + patience, party->node->now)) {
    struct failure why = {0};
    fail(&why, ASK_ERROR_SWITCH, "the switch granted cells, but gave no answer over UDP for %g s",
         seconds_of(patience));
    fail_opening(tenancy, &why);
  } else if (probe_step(&tenancy->probe, party->node, &party->actor)) {
    tenancy->stage = TENANCY_HELD;
  }
}

static void step_held(struct tenancy *tenancy, bool senders_done) {
  struct drain *drain = &tenancy->drain;
  if (drain_idle(drain) && drain->is_last) {
    tenancy_end(tenancy);
    return;
  }
  bool swap_pays = swap_policy_wants_swap(&tenancy->policy) && drain->epoch < LAST_CHOSEN_EPOCH;
  if (drain_idle(drain) && (senders_done || swap_pays)) {
    drain->is_last = senders_done;
    tenancy->cells_before_drain = drain->cells_drained;
    tenancy->keys_before_drain = merge_count_keys(tenancy->merge);
    drain_begin(drain, senders_done ? NULL : swap_policy_on_swap(&tenancy->policy));
  }
  drain_step(drain, &tenancy->party->actor);
  if (drain_idle(drain))
    return;
  struct party *party = tenancy->party;
  probe_explain_stall(&tenancy->probe, party->node, &party->actor, drain->progress_at,
                      party->config.timeout);
  if (overdue(tenancy, drain->progress_at))
    fail_unanswered(tenancy);
}

void tenancy_step(struct tenancy *tenancy, bool senders_done) {
  if (tenancy->stage == TENANCY_ASKING)
    step_asking(tenancy);
  else if (tenancy->stage == TENANCY_ATTACHING)
    step_attaching(tenancy);
  else if (tenancy->stage == TENANCY_HELD)
    step_held(tenancy, senders_done);
}

void tenancy_ask_channel(struct tenancy *tenancy, uint32_t rank) {
  session_send(&tenancy->session, &(struct message){.type = MESSAGE_GRANT, .grant.rank = rank});
}

void tenancy_return_channel(struct tenancy *tenancy, struct channel_grant channel) {
  session_send(&tenancy->session,
               &(struct message){.type = MESSAGE_REVOKE, .grant.channel = channel});
}

ask_address tenancy_hop(const struct tenancy *tenancy) {
  bool is_hop = !tenancy->terms.on_path && tenancy->probe.to.kind != ADDRESS_LOCAL;
  return is_hop ? tenancy->probe.to : (ask_address){0};
}
