#include "core/group/coordinator/leaf.h"

#include "core/group/coordinator/pool_lease.h"
#include "core/group/coordinator/roster.h"
#include "core/group/pool/kernel_set.h"
#include "core/group/rank_address.h"
#include "core/net/dial.h"
#include "core/net/probe.h"

#include <stdlib.h>

/* The pool that a group's ranks share here. */
struct branch {
  struct pool_lease lease;
  size_t users;
};

/* One rank's two sessions. */
struct relay {
  struct actor actor;
  struct leaf *leaf;
  struct node *node;
  struct session below, above;
  struct dial dial;
  struct message_enter terms;
  uint64_t opened_at;
  bool is_admitted, is_probing, is_tunnelled;
  struct echo echo;
  struct probe probe; /* Of the path to the parent, which the rank's READY waits for. */
  struct sink echoes;

  struct message_ready ready;
  bool has_sent_ready, is_formed;
  struct branch *branch;
  struct relay *prev, *next;
};

static const struct failure no_room = {ASK_ERROR_MEMORY,
                                       "a leaf switch has no memory for the group"};

static void end_relay(struct relay *relay, const struct failure *why) {
  session_end(&relay->below, why);
  session_end(&relay->above, why);
  echo_stop(&relay->echo);
  node_remove_sink(relay->node, SINKS_OF_SENDERS, &relay->echoes);
  if (relay->branch && !--relay->branch->users) {
    pool_lease_close(&relay->branch->lease);
    free(relay->branch);
  }
  actor_stop(&relay->actor);
  DL_DELETE(relay->leaf->relays, relay);
  free(relay);
}

/* The root's device is the one whose loss ends a group. */
static void end_groups(struct guests *guests, const struct failure *why, bool only_with_cells) {
  struct leaf *leaf = CONTAINER_OF(guests, struct leaf, guests);
  if (only_with_cells)
    return;
  struct relay *relay, *following;
  DL_FOREACH_SAFE (leaf->relays, relay, following) {
    end_relay(relay, why);
  }
}

/* By their names and runs. */
static void count_groups(const struct guests *guests, struct message_summary *summary) {
  const struct leaf *leaf = CONTAINER_OF(guests, struct leaf, guests);

  for (const struct relay *relay = leaf->relays; relay; relay = relay->next) {
    const struct relay *first = leaf->relays;
    while (first != relay && !is_same_group(&first->terms, &relay->terms))
      first = first->next;
    summary->groups += first == relay;
  }
}

static bool is_forming(const struct leaf *leaf, const struct message_enter *terms) {
  for (const struct relay *relay = leaf->relays; relay; relay = relay->next)
    if (!relay->is_formed && is_same_group(&relay->terms, terms))
      return true;
  return false;
}

static void pass_on_end(struct relay *relay, const struct message_end *end, bool is_from_above) {
  struct failure why = {.status = end->status};
  memcpy(why.message, end->text, sizeof why.message);
  if (is_from_above && (end->lost || end_is_silence_notice(end))) {
    why.status = ASK_OK;
    fail(&why, end->status == ASK_ERROR_MEMORY ? ASK_ERROR_MEMORY : ASK_ERROR_SWITCH,
         "lost the root switch at %s: %s", relay->dial.where, end->text);
  }
  end_relay(relay, &why);
}

static void on_message_from_below(struct session *session, const struct message *given) {
  struct relay *relay = CONTAINER_OF(session, struct relay, below);
  struct message message = *given;
  if (message.type == MESSAGE_END) {
    pass_on_end(relay, &message.end, false);
    return;
  }
  if (message.type <= MESSAGE_ENTER)
    return;
  if (message.type == MESSAGE_READY) {
    relay->ready = message.ready;
    actor_wake(&relay->actor);
    return;
  }
  if (relay->has_sent_ready)
    session_send(&relay->above, &message);
}

static struct branch *branch_for(struct relay *relay, const struct message_formed *formed) {
  const struct pool_place *above = &formed->at_switch;
  for (const struct relay *other = relay->leaf->relays; other; other = other->next)
    if (other->branch && other->branch->lease.terms.parent_generation == above->generation)
      return other->branch;
  struct branch *branch = calloc(1, sizeof *branch);
  ask_pool terms = {.members = formed->leaf_members,
                    .cells = cells_for(above->slots),
                    .chunk_size = formed->chunk_size,
                    .number = above->member,
                    .parent_generation = above->generation,
                    .parent = relay->is_tunnelled ? link_tunnel(relay->above.link)
                                                  : relay->above.link->peer};
  if (branch && pool_lease_open(&branch->lease, relay->leaf->controller, terms,
                                above->member_generation + above->member))
    return branch;
  free(branch);
  return NULL;
}

/* The rank gets its place in this switch's pool, instead of this switch's place in the parent's. */
static bool place_rank(struct relay *relay, struct message_formed *formed) {
  relay->is_formed = true;
  session_set_timeout(&relay->above, patience_with_switch(relay->terms.timeout));
  if (!relay->terms.leaf || !formed->at_switch.generation)
    return true;
  if (relay->branch || !(relay->branch = branch_for(relay, formed)))
    return false;
  relay->branch->users++;
  const ask_pool *terms = &relay->branch->lease.terms;
  formed->at_switch =
      (struct pool_place){terms->generation, terms->member_generation, formed->leaf_member,
                          formed->leaf_members, .slots = formed->at_switch.slots};
  return true;
}

static void on_echo(struct sink *sink, const struct frame *frame, const ask_address *from) {
  (void)from;
  struct relay *relay = CONTAINER_OF(sink, struct relay, echoes);
  if (relay->is_probing && frame->header.type == FRAME_PROBE_ACK)
    probe_on_answer(&relay->probe, frame, relay->node->now);
  actor_wake(&relay->actor);
}

static void on_admitted(struct relay *relay, const struct message_admitted *admitted) {
  uint64_t token = admitted->probe_token;
  struct node *node = relay->node;
  relay->is_admitted = true;
  relay->above.timeout = relay->terms.timeout;
  actor_wake(&relay->actor);
  if (!(relay->is_probing = needs_probe(&relay->terms, admitted)))
    return;
  relay->echoes = (struct sink){token, .on_frame = on_echo};
  struct header header = {.type = FRAME_PROBE, .generation = token, .index = INDEX_NONE};
  probe_start(&relay->probe, node, &header, &relay->above.link->peer, relay->terms.timeout);
  if (!node_add_sink(node, SINKS_OF_SENDERS, &relay->echoes))
    end_relay(relay, &no_room);
}

static void on_message_from_above(struct session *session, const struct message *given) {
  struct relay *relay = CONTAINER_OF(session, struct relay, above);
  struct message message = *given;
  for (uint32_t i = 0; message.type == MESSAGE_PEERS && i < message.peers.count; i++)
    message.peers.places[i].address =
        address_from_afar(message.peers.places[i].address, session->link);
  if (message.type == MESSAGE_END && !relay->is_admitted &&
      dial_retries(&relay->dial, &message.end, relay->node->now))
    actor_wake(&relay->actor);
  else if (message.type == MESSAGE_END)
    pass_on_end(relay, &message.end, true);
  else if (message.type == MESSAGE_ADMITTED && !relay->is_admitted)
    on_admitted(relay, &message.admitted);
  else if (message.type == MESSAGE_FORMED && !place_rank(relay, &message.formed))
    end_relay(relay, &no_room);
  else
    session_send(&relay->below, &message);
}

static void step_entering(struct relay *relay, struct failure *why) {
  if (actor_due(&relay->actor, relay->opened_at + relay->terms.join_timeout, relay->node->now) &&
      relay->dial.attempts)
    fail(why, ASK_ERROR_SWITCH, "its leaf cannot reach the root switch at %s within %g s: %s",
         relay->dial.where, seconds_of(relay->terms.join_timeout), relay->dial.problem);
  else if (!dial_step(&relay->dial, &relay->above, &relay->actor, relay->node, relay->terms.timeout,
                      &(struct message){.type = MESSAGE_ENTER, .enter = relay->terms}))
    fail_no_memory(why);
}

static void step_probing(struct relay *relay) {
  relay->is_tunnelled =
      probe_has_failed(&relay->probe, relay->node, &relay->actor, relay->terms.timeout);
  if (relay->is_tunnelled)
    node_log(relay->node, ASK_LOG_WARN,
             "%s reaches the root switch at %s over TCP alone, which is slower: UDP does not get "
             "through",
             group_title(&relay->terms).text, relay->dial.where);
  relay->is_probing =
      !relay->is_tunnelled && !probe_step(&relay->probe, relay->node, &relay->actor);
}

static void pass_on_ready(struct relay *relay, struct failure *why) {
  struct message_ready ready = relay->ready;
  ready.address = link_is_local(relay->below.link)
                      ? address_to_tell(relay->above.link, why)
                      : address_as_seen(ready.address, relay->below.link);
  if (relay->probe.frame_limit)
    ready.frame_limit = (uint32_t)MIN(ready.frame_limit, relay->probe.frame_limit);
  ready.round_trip += relay->probe.round_trip;
  kernel_set_of(&ready.in_leaf, relay->leaf->kernels);
  if (!why->status)
    session_send(&relay->above, &(struct message){.type = MESSAGE_READY, .ready = ready});
  relay->has_sent_ready = true;
}

static void run_relay(struct actor *actor) {
  struct relay *relay = CONTAINER_OF(actor, struct relay, actor);
  struct failure why = {0};
  if (!relay->is_admitted)
    step_entering(relay, &why);
  else if (relay->is_probing)
    step_probing(relay);
  if (relay->is_admitted && !relay->is_probing && relay->ready.frame_limit &&
      !relay->has_sent_ready)
    pass_on_ready(relay, &why);
  if (why.status)
    end_relay(relay, &why);
}

static void on_enter(struct leaf *leaf, struct link *link, const struct message *message) {
  struct node *node = link->node;
  if (!is_forming(leaf, &message->enter) &&
      !controller_takes_guests(leaf->controller, link, message))
    return;
  struct failure why = {0};
  struct relay *relay = message->enter.is_relayed ? NULL : calloc(1, sizeof *relay);
  if (relay)
    relay->below = (struct session){.timeout = timeout_of_peer(message->enter.timeout),
                                    .on_message = on_message_from_below};
  if (!relay || !session_accept(&relay->below, link, message->session)) {
    free(relay);
    if (message->enter.is_relayed)
      fail(&why, ASK_ERROR_REFUSED,
           "a leaf's parent has a parent itself, and two levels are the most");
    fail_no_memory(&why);
    link_refuse(link, message->session, &why, false);
    return;
  }
  relay->leaf = leaf;
  relay->node = node;
  relay->above.on_message = on_message_from_above;
  relay->terms = message->enter;
  relay->terms.timeout = relay->below.timeout;
  relay->terms.join_timeout = timeout_of_peer(message->enter.join_timeout);
  relay->terms.is_relayed = true;
  relay->terms.leaf = has_full_pools(leaf->controller) ? leaf->id : 0;
  relay->opened_at = node->now;
  dial_init(&relay->dial, &leaf->parent);
  actor_start(&relay->actor, &node->schedule, run_relay);
  DL_APPEND(leaf->relays, relay);
  /* Once admitted, the rank leaves the waiting to this switch, whose error can name the root. */
  if (echo_start(&relay->echo, node, node_new_generation(node)))
    send_admitted(&relay->below, leaf->controller, relay->echo.sink.generation);
  else
    end_relay(relay, &no_room);
}

static bool on_session(struct role *role, struct link *link, const struct message *message) {
  struct leaf *leaf = CONTAINER_OF(role, struct leaf, role);
  bool is_ours = message->type == MESSAGE_ENTER && !message->enter.resumes &&
                 link->listener == leaf->controller->listener;
  if (is_ours)
    on_enter(leaf, link, message);
  return is_ours;
}

void leaf_start(struct leaf *leaf, struct controller *controller, struct user_kernels kernels,
                const struct endpoint *parent) {
  *leaf = (struct leaf){.role.on_session = on_session,
                        .guests = {.summarise = count_groups, .end = end_groups},
                        .controller = controller,
                        .kernels = kernels,
                        .parent = *parent,
                        .id = node_new_generation(controller->node)};
  node_add_role(controller->node, &leaf->role);
  controller_add_guests(controller, &leaf->guests);
}

void leaf_stop(struct leaf *leaf) {
  if (!leaf->controller)
    return;
  node_remove_role(leaf->controller->node, &leaf->role);
  controller_remove_guests(leaf->controller, &leaf->guests);
  leaf->controller = NULL;
}
