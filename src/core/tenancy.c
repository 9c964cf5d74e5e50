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
  if (!terms->cells) {
    if (terms->refusal[0])
      node_log(party->node, ASK_LOG_WARN, "task \"%s\" runs without the switch at %s: %s",
               party->config.task.name, tenancy->dial.where, terms->refusal);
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
  if (tenancy->stage != TENANCY_ASKING)
    fail(&party->failure, status, "lost the switch at %s: %s", tenancy->dial.where, end->text);
  else if (!dial_retries(&tenancy->dial, end, party->node->now))
    fail(&party->failure, status, "cannot use the switch at %s: %s", tenancy->dial.where,
         end->text);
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
  if (overdue(tenancy, party->opened_at) && tenancy->dial.attempts) {
    if (tenancy->session.link && session_silence(&tenancy->session) < party->config.timeout / 2 &&
        tenancy->dial.attempts == 1)
      fail(&party->failure, ASK_ERROR_SWITCH,
           "the switch at %s answers, but has not set up the cells within %g s: ask for fewer",
           tenancy->dial.where, seconds_of(party->config.timeout));
    fail(&party->failure, ASK_ERROR_SWITCH, "cannot reach the switch at %s within %g s: %s",
         tenancy->dial.where, seconds_of(party->config.timeout), tenancy->dial.problem);
    return;
  }
  struct message ask = {.type = MESSAGE_LEASE,
                        .lease = {.op = op_arithmetic(party->config.task.op),
                                  .layout = tenancy->terms.layout,
                                  .cells = tenancy->terms.cells,
                                  .expiry = party->config.timeout}};
  memcpy(ask.lease.task, party->config.task.name, sizeof ask.lease.task);
  if (!dial_step(&tenancy->dial, &tenancy->session, &party->actor, party->node,
                 party->config.timeout, &ask))
    fail_no_memory(&party->failure);
}

static void step_attaching(struct tenancy *tenancy) {
  if (!tenancy->probe.frame_limit && overdue(tenancy, tenancy->probe.started_at))
    fail_unanswered(tenancy);
  else if (probe_step(&tenancy->probe, tenancy->party->node, &tenancy->party->actor))
    tenancy->stage = TENANCY_HELD;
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
