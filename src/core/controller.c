#include "core/group/coordinator.h"
#include "core/lease.h"

#include <stdio.h>
#include <stdlib.h>

#define LONGEST_EXPIRY (3600 * SECOND)
#define BOOT_CHECK_INTERVAL SECOND
enum { MOST_INDEXES = 1 << 20 };

static bool pool_init(struct index_pool *pool, uint32_t limit) {
  *pool = (struct index_pool){.limit = MIN(limit, MOST_INDEXES)};
  return (pool->taken = calloc(pool->limit + 1, 1)) != NULL;
}

static bool pool_take(struct index_pool *pool, uint32_t *index) {
  if (pool->in_use == pool->limit)
    return false;
  while (pool->taken[pool->next])
    pool->next++;
  pool->taken[ *index = pool->next] = true;
  pool->in_use++;
  return true;
}

static void pool_return(struct index_pool *pool, uint32_t index) {
  pool->taken[index] = false;
  pool->in_use--;
  pool->next = MIN(pool->next, index);
}

static void free_channel(struct lease *lease, struct channel *channel) {
  struct controller *controller = lease->controller;
  LL_DELETE(lease->channels, channel);
  lease->channel_count--;
  node_remove_sink(controller->node, SINKS_OF_SWITCH, &channel->token);
  pool_return(&controller->channel_indexes, channel->index);
  free(channel);
}

static void revoke_channel(struct lease *lease, struct channel *channel) {
  lease->controller->backend->revoke(lease->controller->instance, channel->index);
  free_channel(lease, channel);
}

/* Each grant has a generation of its own, so that no late row reaches a channel's next user. */
static bool grant_channel(struct lease *lease, uint32_t rank) {
  struct controller *controller = lease->controller;
  bool has_its_share = !lease_may_have_channel(lease);
  MARK_IF(has_its_share, "controller: no channel to spare");
  struct channel *channel = has_its_share ? NULL : calloc(1, sizeof *channel);
  if (!channel || !pool_take(&controller->channel_indexes, &channel->index)) {
    free(channel);
    return false;
  }
  ask_channel terms = {sizeof terms, node_new_generation(controller->node), channel->index,
                       lease->terms.index, .first_seq = FIRST_SEQ};
  LL_PREPEND(lease->channels, channel);
  lease->channel_count++;
  if (controller->backend->grant(controller->instance, &terms) != ASK_OK) {
    free_channel(lease, channel);
    return false;
  }
  channel->token.generation = terms.generation;
  channel->rank = rank;
  channel->ticket = ++controller->tickets;
  if (node_add_sink(controller->node, SINKS_OF_SWITCH, &channel->token))
    return true;
  revoke_channel(lease, channel);
  return false;
}

/* With no channel, the sender goes without the switch. */
static void answer_grant(struct lease *lease, uint32_t rank, struct channel_grant grant) {
  session_send(&lease->session, &(struct message){.type = MESSAGE_GRANTED, .grant = {rank, grant}});
}

static void end_lease(struct lease *lease, const struct failure *why) {
  struct controller *controller = lease->controller;
  node_log(controller->node, ASK_LOG_INFO, "lease %ju ended%s%s", (uintmax_t)lease->id,
           why->status ? ": " : "", why->message);
  session_end(&lease->session, why);
  while (lease->channels)
    revoke_channel(lease, lease->channels);
  controller->backend->release(controller->instance, lease->terms.index);
  node_remove_sink(controller->node, SINKS_OF_SWITCH, &lease->token);
  pool_return(&controller->lease_indexes, lease->terms.index);
  controller->cells_leased -= lease->terms.cells;
  DL_DELETE(controller->leases, lease);
  free(lease);
}

void controller_end_leases(struct controller *controller, const char *reason) {
  struct failure why = {0};
  fail(&why, ASK_ERROR_SWITCH, "%s", reason);
  struct lease *lease, *following;
  DL_FOREACH_SAFE (controller->leases, lease, following) {
    end_lease(lease, &why);
  }
}

void lease_on_message(struct session *session, const struct message *message) {
  struct lease *lease = CONTAINER_OF(session, struct lease, session);
  if (message->type == MESSAGE_END) {
    struct failure why = {0};
    MARK_IF(message->end.status == ASK_ERROR_TIMEOUT, "controller: lease expires");
    fail(&why, message->end.status, "%s", message->end.text);
    end_lease(lease, &why);
  } else if (message->type == MESSAGE_GRANT) {
    if (!grant_channel(lease, message->grant.rank))
      answer_grant(lease, message->grant.rank, (struct channel_grant){0});
    actor_wake(&lease->controller->actor);
  } else if (message->type == MESSAGE_REVOKE) {
    struct channel *channel;
    LL_SEARCH_SCALAR(lease->channels, channel, index, message->grant.channel.index);
    if (channel)
      revoke_channel(lease, channel);
  } else if (message->type == MESSAGE_REPORT) {
    struct controller *controller = lease->controller;
    controller->tuples_sent += message->report.tuples_sent - lease->report.tuples_sent;
    controller->tuples_arrived += message->report.tuples_arrived - lease->report.tuples_arrived;
    lease->report = message->report;
    lease->reported_at = controller->node->now;
  }
}

static int by_first_cell(const struct lease *a, const struct lease *b) {
  return a->terms.first_cell < b->terms.first_cell ? -1 : 1;
}

/* Returns why not, or NULL. */
static const char *install(struct lease *lease, struct link *link, const struct message *message) {
  struct controller *controller = lease->controller;
  ask_lease *terms = &lease->terms;
  if (controller->retiring)
    return SHUTTING_DOWN;
  if (controller->capabilities.fault)
    return controller->capabilities.fault;
  if (!controller->capabilities.operators)
    return "it serves only groups";
  if (!(controller->capabilities.operators & 1U << terms->op))
    return "its cells cannot compute this operator";
  const char *refusal = lease_find_region(lease, link, message->lease.cells);
  if (refusal)
    return refusal;
  if (!pool_take(&controller->lease_indexes, &terms->index))
    return "no lease is free";
  if (controller->backend->lease(controller->instance, terms) != ASK_OK) {
    pool_return(&controller->lease_indexes, terms->index);
    return "the backend could not set up the cells";
  }
  lease->token.generation = terms->generation;
  lease->ticket = ++controller->tickets;
  DL_INSERT_INORDER(controller->leases, lease, by_first_cell);
  controller->cells_leased += terms->cells;
  controller->leases_granted++;
  lease->id = ++controller->tenants;
  memcpy(lease->task, message->lease.task, sizeof lease->task);
  actor_wake(&controller->actor);
  return NULL;
}

/* The session of a refused lease lasts for its answer only. */
static void refuse(struct link *link, uint32_t id, struct message *answer, const char *reason) {
  MARK_IF(*reason, "controller: lease refused");
  link->node->controller->leases_refused++;
  snprintf(answer->terms.refusal, sizeof answer->terms.refusal, "%s", reason);
  session_send(&(struct session){.link = link, .id = id}, answer);
}

static ask_capabilities capabilities_of(const struct controller *controller) {
  ask_capabilities capabilities = {.size = sizeof capabilities};
  controller->backend->capabilities(controller->instance, &capabilities);
  return capabilities;
}

/* A fault may pass. One that lasts ends a lease before its hosts time out and blame each other. */
static void check_device(struct controller *controller) {
  ask_capabilities now = capabilities_of(controller), *known = &controller->capabilities;
  if (!known->fault)
    controller->faulty_since = controller->node->now;
  snprintf(controller->fault, sizeof controller->fault, "%s", now.fault ? now.fault : "");
  known->fault = now.fault ? controller->fault : NULL;
  MARK_IF(now.boot_id != known->boot_id, "controller: registers lost");
  if (now.boot_id != known->boot_id) {
    const char *reason = now.fault ? controller->fault : "it restarted, and its cells are lost";
    controller_end_leases(controller, reason);
    coordinators_lose_pools(controller->node, reason);
  }
  known->boot_id = now.boot_id;
  if (!now.fault)
    return;
  struct failure why = {0};
  fail(&why, ASK_ERROR_SWITCH, "%s", controller->fault);
  struct lease *lease, *following;
  DL_FOREACH_SAFE (controller->leases, lease, following) {
    if (actor_due(&controller->actor, controller->faulty_since + lease->session.timeout / 2,
                  controller->node->now))
      end_lease(lease, &why);
  }
}

static struct message terms_of(const struct controller *controller, ask_layout layout) {
  struct message answer = {.type = MESSAGE_TERMS, .terms.layout = layout};
  snprintf(answer.terms.backend, sizeof answer.terms.backend, "%s", controller->backend->name);
  return answer;
}

bool controller_is_behind(const struct controller *controller, struct link *link,
                          const struct message *message) {
  static const struct failure why = {ASK_ERROR_REFUSED,
                                     "what listens there is a receiver, not a switch"};
  bool is_behind = !link->listener || link->listener == controller->listener;
  if (!is_behind)
    link_refuse(link, message->session, &why, false);
  return is_behind;
}

/* The rank may yet meet the switch that takes this one's place. */
bool controller_takes_groups(const struct controller *controller, struct link *link,
                             const struct message *message) {
  static const struct failure why = {ASK_ERROR_SWITCH, "the switch is shutting down"};
  if (controller->retiring)
    link_refuse(link, message->session, &why, true);
  return !controller->retiring;
}

void controller_on_lease(struct controller *controller, struct link *link,
                         const struct message *message) {
  const ask_capabilities *capabilities = &controller->capabilities;
  const struct message_lease *request = &message->lease;
  struct failure why = {0};
  if (!controller_is_behind(controller, link, message))
    return;
  if (capabilities->cells)
    check_device(controller);
  struct message answer = terms_of(controller, request->layout);
  struct lease *lease = capabilities->cells ? calloc(1, sizeof *lease) : NULL;
  if (!lease) {
    const char *no_cells = link_is_local(link) ? "" : "its backend has no cells";
    refuse(link, message->session, &answer, capabilities->cells ? "it is out of memory" : no_cells);
    return;
  }
  lease->controller = controller;
  lease->session.timeout = MIN(timeout_of_peer(request->expiry), LONGEST_EXPIRY);
  lease->session.on_message = lease_on_message;

  lease->terms =
      (ask_lease){.size = sizeof lease->terms,
                  .generation = node_new_generation(controller->node),
                  .op = request->op,
                  .layout = capabilities->any_layout ? request->layout : capabilities->layout};
  const char *refusal = install(lease, link, message);
  if (refusal) {
    free(lease);
    answer.terms.is_down = capabilities->fault != NULL;
    refuse(link, message->session, &answer, refusal);
    return;
  }
  if (!node_add_sink(controller->node, SINKS_OF_SWITCH, &lease->token) ||
      !session_accept(&lease->session, link, message->session)) {
    end_lease(lease, &why);
    refuse(link, message->session, &answer, "it is out of memory");
    return;
  }
  node_log(controller->node, ASK_LOG_INFO, "lease %ju: %u cells for task \"%s\" at %s",
           (uintmax_t)lease->id, lease->terms.cells, request->task, address_show(&link->peer).text);
}

static void answer_lease(struct lease *lease) {
  struct message answer = terms_of(lease->controller, lease->terms.layout);
  answer.terms.generation = lease->terms.generation;
  answer.terms.index = lease->terms.index;
  answer.terms.cells = lease->terms.cells;
  answer.terms.on_path = lease->controller->capabilities.on_path;
  session_send(&lease->session, &answer);
}

static bool redeem(uint64_t *ticket, uint64_t last_done) {
  bool is_due = *ticket && *ticket <= last_done;
  *ticket = is_due ? 0 : *ticket;
  return is_due;
}

/* Tells the receivers of the leases and channels that have taken effect. */
static void send_answers(struct controller *controller) {
  const ask_backend *backend = controller->backend;
  uint64_t done =
      controller->tickets - (backend->backlog ? backend->backlog(controller->instance) : 0);
  if (done == controller->tickets_answered)
    return;
  controller->tickets_answered = done;
  for (struct lease *lease = controller->leases; lease; lease = lease->next) {
    if (redeem(&lease->ticket, done))
      answer_lease(lease);
    /* The newest come first, and the older ones have had their answer. */
    for (struct channel *each = lease->channels; each && each->ticket; each = each->next)
      if (redeem(&each->ticket, done))
        answer_grant(lease, each->rank,
                     (struct channel_grant){each->token.generation, each->index});
  }
}

static void run_controller(struct actor *actor) {
  struct controller *controller = CONTAINER_OF(actor, struct controller, actor);
  if (!controller->capabilities.cells)
    return;
  check_device(controller);
  send_answers(controller);
  if (controller->leases)
    actor_wake_by(actor, controller->node->now + BOOT_CHECK_INTERVAL);
}

void controller_init(struct controller *controller, struct node *node, const ask_backend *backend) {
  *controller =
      (struct controller){.node = node, .backend = backend, .lease_cells = DEFAULT_LEASE_CELLS};
  node->controller = controller;
}

int controller_start(struct controller *controller, void *instance, struct failure *failure) {
  const ask_backend *backend = controller->backend;
  controller->instance = instance;
  const ask_capabilities capabilities = capabilities_of(controller), *offer = &capabilities;
  if (offer->cells && (!is_power_of_two(offer->cells) || offer->cells > MAX_CELLS ||
                       (!offer->any_layout && !layout_valid(offer->layout)) || !backend->lease ||
                       !backend->release || !backend->grant || !backend->revoke || !backend->send ||
                       !backend->receive))
    return fail(failure, ASK_ERROR_BACKEND,
                "backend \"%s\" offers cells without a valid count, layout and set of functions",
                backend->name);
  if (offer->largest_chunk % 8 || offer->largest_pool % 2)
    return fail(failure, ASK_ERROR_BACKEND,
                "backend \"%s\" gives its pools sizes that are not valid", backend->name);
  if (!pool_init(&controller->lease_indexes, offer->leases) ||
      !pool_init(&controller->channel_indexes, offer->channels))
    return fail_no_memory(failure);
  controller->capabilities = capabilities;
  controller->capabilities.fault = NULL;
  actor_start(&controller->actor, &controller->node->schedule, run_controller);
  return ASK_OK;
}

void controller_stop(struct controller *controller) {
  node_end_groups(controller->node, SHUTTING_DOWN);
  controller_end_leases(controller, SHUTTING_DOWN);
  actor_stop(&controller->actor);
  free(controller->lease_indexes.taken);
  free(controller->channel_indexes.taken);
  *controller = (struct controller){
      .node = controller->node, .backend = controller->backend, .lease_cells = DEFAULT_LEASE_CELLS};
}
