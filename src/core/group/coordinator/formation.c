#include "core/group/coordinator/formation.h"

#include "core/wire/messages/words.h"

#include <stdio.h>

struct placement {
  uint32_t hosts, members, most_members;
  bool has_leaves;
  uint16_t leader[ASK_MAX_RANKS], member[ASK_MAX_RANKS], leaf_member[ASK_MAX_RANKS]; /* By rank. */
  uint16_t followers[ASK_MAX_RANKS];    /* By leader. */
  uint16_t leaf_members[ASK_MAX_RANKS]; /* By member. */
};

static uint32_t find_leader(const struct roster *roster, const struct placement *placement,
                            uint32_t rank) {
  const struct rank_session *own = &roster->ranks[rank];
  for (uint32_t other = 0; own->ready.host && other < rank; other++)
    if (roster->ranks[other].ready.host == own->ready.host &&
        roster->ranks[other].leaf == own->leaf && placement->leader[other] == other &&
        placement->followers[other] + 1 < MOST_NEIGHBOURS)
      return other;
  return rank;
}

static void place_ranks(const struct roster *roster, struct placement *placement,
                        bool shares_memory) {
  *placement = (struct placement){0};
  for (uint32_t rank = 0; rank < roster->terms.ranks; rank++) {
    uint64_t leaf = roster->ranks[rank].leaf;
    uint32_t leader = shares_memory ? find_leader(roster, placement, rank) : rank;
    uint32_t first = leaf ? 0 : leader;
    while (roster->ranks[first].leaf != leaf)
      first++;
    uint16_t member = first == rank ? (uint16_t)placement->members++ : placement->member[first];
    placement->leader[rank] = (uint16_t)leader;
    placement->hosts += leader == rank;
    placement->followers[leader] += leader != rank;
    placement->member[rank] = member;
    placement->leaf_member[rank] =
        leader == rank ? placement->leaf_members[member]++ : placement->leaf_member[leader];
    placement->has_leaves |= leaf != 0;
    placement->most_members =
        MAX(placement->most_members, MAX(placement->members, placement->leaf_members[member]));
  }
}

static void send_peers(const struct roster *roster, const struct placement *placement,
                       uint32_t to) {
  for (uint32_t first = 0; first < roster->terms.ranks; first += PEERS_A_MESSAGE) {
    struct message message = {
        .type = MESSAGE_PEERS,
        .peers = {.first = first, .count = MIN(roster->terms.ranks - first, PEERS_A_MESSAGE)}};
    for (uint32_t rank = first; rank < first + message.peers.count; rank++) {
      const struct message_ready *ready = &roster->ranks[rank].ready;
      message.peers.places[rank - first] = (struct rank_place){
          ready->address, ready->bell, placement->leader[rank], placement->member[rank]};
    }
    roster_send(roster, to, &message);
  }
}

static struct pool_sizes within_limits(struct pool_sizes sizes, const ask_capabilities *offer) {
  if (!offer->full_pools && offer->largest_chunk)
    sizes.chunk_size = MIN(sizes.chunk_size, offer->largest_chunk);
  if (!offer->full_pools && offer->largest_pool)
    sizes.slots = MIN(sizes.slots, offer->largest_pool / cells_for(1));
  return sizes;
}

/* One rank's `none` keeps the whole group on its hosts, which a rank that names a backend cannot
 * accept. */
static bool avoids_switch(const struct roster *roster) {
  const struct rank_session *avoider = NULL, *requirer = NULL;
  EACH_RANK (each, roster) {
    avoider = each->avoids_switch ? each : avoider;
    requirer = each->requires_switch ? each : requirer;
  }
  if (avoider && requirer)
    fail(roster->failure, ASK_ERROR_BACKEND,
         "the ranks disagree on their backend: rank %td has none, and rank %td has %s",
         avoider - roster->ranks, requirer - roster->ranks, roster->controller->backend->name);
  return avoider != NULL;
}

/* A rank behind a leaf has named the leaf's backend, if any. */
static bool all_name_backend(const struct roster *roster) {
  for (uint32_t rank = 0; rank < roster->terms.ranks; rank++)
    if (!roster->ranks[rank].requires_switch || roster->ranks[rank].leaf)
      return false;
  return true;
}

/* A single host has nothing to send. But whoever names the switch's backend, or runs it on that
 * very host, wants to see it work, so it then gets each rank's chunks. */
static bool is_a_trial(const struct roster *roster) {
  EACH_RANK (each, roster) {
    if (each->requires_switch || each->peer.kind == ADDRESS_LOCAL ||
        address_is_loopback(&each->peer))
      return true;
  }
  return false;
}

static const char *obstacle_to_pool(const struct roster *roster,
                                    const struct placement *placement) {
  EACH_RANK (each, roster) {
    if (each->is_relayed && !each->leaf)
      return "has a leaf without pools";
  }
  bool is_too_large = roster->terms.ranks > MOST_MEMBERS || placement->has_leaves;
  return roster->controller->capabilities.pools_of_words && is_too_large
             ? "takes no leaves, and at most 32 ranks"
             : NULL;
}

static struct pool_sizes sizes_at_switch(const struct roster *roster,
                                         const struct placement *placement) {
  uint32_t frame_limit = MAX_FRAME_SIZE;
  uint64_t round_trip = 0;
  EACH_RANK (each, roster) {
    frame_limit = MIN(frame_limit, each->ready.frame_limit);
    round_trip = MAX(round_trip, each->ready.round_trip);
  }
  /* The hosts may have to stand in, and their two levels pass a chunk on in the wide form. */
  if (placement->hosts > butterfly_sizes_for(roster->terms.ranks).radix)
    frame_limit = MIN(frame_limit, MAX_FRAME_SIZE / 2);
  return within_limits(pool_sizes_for(placement->most_members, frame_limit, round_trip),
                       &roster->controller->capabilities);
}

static void open_pool(struct formation *formation, const struct roster *roster,
                      const struct placement *placement) {
  const struct controller *controller = roster->controller;
  struct pool_sizes sizes = sizes_at_switch(roster, placement);
  ask_pool terms = {.members = placement->members,
                    .ranks = roster->terms.ranks,
                    .cells = cells_for(sizes.slots),
                    .chunk_size = sizes.chunk_size};
  const char *obstacle = obstacle_to_pool(roster, placement);
  if (obstacle || !terms.cells || !pool_lease_open(&formation->lease, controller, terms, 0))
    node_log(controller->node, ASK_LOG_WARN, "%s runs on its hosts: the %s switch %s",
             group_title(&roster->terms).text, controller->backend->name,
             obstacle ? obstacle : "has no pool for it");
}

static void describe_pool(const struct formation *formation, struct message_formed *formed) {
  const struct controller *controller = formation->lease.controller;
  const ask_pool *pool = &formation->lease.terms;
  snprintf(formed->backend, sizeof formed->backend, "%s",
           controller ? controller->backend->name : "none");
  formed->chunk_size = controller ? pool->chunk_size : LARGEST_CHUNK;
  formed->at_switch = (struct pool_place){pool->generation,
                                          pool->member_generation,
                                          0,
                                          pool->members,
                                          MAX(pool->cells / cells_for(1), 1),
                                          pool->index,
                                          pool->device};
  if (!controller)
    return;
  formed->is_full_pool = has_full_pools(controller);
  memcpy(formed->pool_reductions, controller->capabilities.pool_reductions,
         sizeof formed->pool_reductions);
}

/* A host cannot combine its ranks' chunks for a kernel that only the switch has. */
static bool ranks_lack_kernels(const struct message_formed *formed) {
  struct kernel_set in_both = formed->in_switches;
  kernel_set_intersect(&in_both, &formed->in_ranks);
  return in_both.count < formed->in_switches.count;
}

void formation_form(struct formation *formation, const struct roster *roster) {
  const struct controller *controller = roster->controller;
  bool wants_pool = !avoids_switch(roster) && controller->capabilities.cells;
  bool would_expose =
      wants_pool && controller_exposes_data(controller) && !all_name_backend(roster);
  if (roster->failure->status)
    return;
  formation->is_formed = true;
  struct message message = {.type = MESSAGE_FORMED,
                            .formed = {.token = node_new_generation(controller->node),
                                       .at_hosts = butterfly_sizes_for(roster->terms.ranks),
                                       .compares_shapes = true,
                                       .would_expose = would_expose,
                                       .in_ranks = roster->ranks->ready.in_rank}};
  struct message_formed *formed = &message.formed;
  kernel_set_of(&formed->in_switches, formation->kernels);
  EACH_RANK (each, roster) {
    formed->compares_shapes &= each->compares_shapes;
    kernel_set_intersect(&formed->in_ranks, &each->ready.in_rank);
    if (each->leaf)
      kernel_set_intersect(&formed->in_switches, &each->ready.in_leaf);
  }
  struct placement placement;
  place_ranks(roster, &placement, true);
  bool is_one_host = placement.hosts == 1 && roster->terms.ranks > 1;
  bool needs_each_rank = (is_one_host && is_a_trial(roster)) ||
                         (has_full_pools(controller) && ranks_lack_kernels(formed));
  if (wants_pool && !would_expose && (needs_each_rank || !is_one_host)) {
    place_ranks(roster, &placement, !needs_each_rank);
    open_pool(formation, roster, &placement);
  }
  if (!formation->lease.controller)
    place_ranks(roster, &placement, true);
  describe_pool(formation, formed);
  formed->has_leaves = placement.has_leaves;
  for (uint32_t rank = 0; rank < roster->terms.ranks; rank++) {
    formed->at_switch.member = placement.member[rank];
    formed->leaf_members = placement.leaf_members[placement.member[rank]];
    formed->leaf_member = placement.leaf_member[rank];
    send_peers(roster, &placement, rank);
    roster_send(roster, rank, &message);
    struct session *session = &roster->ranks[rank].session;
    if (roster->ranks[rank].is_relayed)
      session_set_timeout(session, patience_with_switch(session->timeout));
  }
}

void formation_free(struct formation *formation) {
  pool_lease_close(&formation->lease);
}
