#include "core/group/coordinator/formation.h"

#include "core/wire/words.h"

#include <stdio.h>

struct placement {
  uint32_t members, most_members;
  bool has_leaves;
  uint16_t member[ASK_MAX_RANKS], leaf_member[ASK_MAX_RANKS]; /* By rank. */
  uint16_t leaf_members[ASK_MAX_RANKS];                       /* By member. */
};

static void place_ranks(const struct roster *roster, struct placement *placement) {
  for (uint32_t rank = 0; rank < roster->terms.ranks; rank++) {
    uint64_t leaf = roster->ranks[rank].leaf;
    uint32_t first = leaf ? 0 : rank;
    while (roster->ranks[first].leaf != leaf)
      first++;
    uint16_t member = first == rank ? (uint16_t)placement->members++ : placement->member[first];
    placement->member[rank] = member;
    placement->leaf_member[rank] = placement->leaf_members[member]++;
    placement->has_leaves |= leaf != 0;
    placement->most_members =
        MAX(placement->most_members, MAX(placement->members, placement->leaf_members[member]));
  }
}

static void send_peers(const struct roster *roster, struct session *session) {
  for (uint32_t first = 0; first < roster->terms.ranks; first += PEERS_A_MESSAGE) {
    struct message message = {
        .type = MESSAGE_PEERS,
        .peers = {.first = first, .count = MIN(roster->terms.ranks - first, PEERS_A_MESSAGE)}};
    for (uint32_t i = 0; i < message.peers.count; i++)
      message.peers.addresses[i] = roster->ranks[first + i].ready.address;
    session_send(session, &message);
  }
}

static struct pool_sizes within_limits(struct pool_sizes sizes, const ask_capabilities *offer) {
  if (!offer->full_pools && offer->largest_chunk)
    sizes.chunk_size = MIN(sizes.chunk_size, offer->largest_chunk);
  if (!offer->full_pools && offer->largest_pool)
    sizes.slots = MIN(sizes.slots, offer->largest_pool / 2);
  return sizes;
}

/* One rank's `none` keeps the whole group on its hosts, which a rank that names a backend cannot
 * accept. */
static bool avoids_switch(const struct roster *roster) {
  const struct rank_session *avoider = NULL, *requirer = NULL;
  for (const struct rank_session *each = roster->ranks; each < roster->ranks + roster->terms.ranks;
       each++) {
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

void formation_form(struct formation *formation, const struct roster *roster) {
  const struct controller *controller = roster->controller;
  struct node *node = controller->node;
  uint32_t ranks = roster->terms.ranks, frame_limit = MAX_FRAME_SIZE;
  uint64_t round_trip = 0;
  for (uint32_t rank = 0; rank < ranks; rank++) {
    frame_limit = MIN(frame_limit, roster->ranks[rank].ready.frame_limit);
    round_trip = MAX(round_trip, roster->ranks[rank].ready.round_trip);
  }
  bool wants_pool = !avoids_switch(roster);
  bool would_expose =
      wants_pool && controller_exposes_data(controller) && !all_name_backend(roster);
  wants_pool &= !would_expose;
  if (roster->failure->status)
    return;
  formation->is_formed = true;
  struct placement placement = {0};
  place_ranks(roster, &placement);
  for (uint32_t rank = 1; rank < ranks; rank++)
    formation->is_interleaved |= placement.member[rank] < placement.member[rank - 1];
  struct pool_sizes at_switch = within_limits(
      pool_sizes_for(placement.most_members, frame_limit, round_trip), &controller->capabilities);
  ask_pool terms = {.members = placement.members,
                    .ranks = ranks,
                    .cells = 2 * at_switch.slots,
                    .chunk_size = at_switch.chunk_size};
  bool fits =
      !controller->capabilities.pools_of_words || (ranks <= MOST_MEMBERS && !placement.has_leaves);
  bool has_pool = wants_pool && fits && pool_lease_open(&formation->lease, controller, terms, 0);
  if (wants_pool && !has_pool && controller->capabilities.cells)
    node_log(node, ASK_LOG_WARN, "%s runs on its hosts: the %s switch %s",
             group_title(&roster->terms).text, controller->backend->name,
             fits ? "has no pool for it" : "takes no leaves, and at most 32 ranks");

  struct message message = {
      .type = MESSAGE_FORMED,
      .formed = {.token = node_new_generation(node),
                 .at_hosts = butterfly_sizes_for(ranks),
                 .chunk_size = at_switch.chunk_size,
                 .has_leaves = placement.has_leaves && has_pool,
                 .would_expose = would_expose,
                 .at_switch = {formation->lease.terms.generation,
                               formation->lease.terms.member_generation, 0, at_switch.slots,
                               formation->lease.terms.index, formation->lease.terms.device}}};
  struct message_formed *formed = &message.formed;
  snprintf(formed->backend, sizeof formed->backend, "%s",
           has_pool ? controller->backend->name : "none");
  for (uint32_t rank = 0; rank < ranks; rank++) {
    formed->at_switch.member = placement.member[rank];

    formed->leaf_members = placement.leaf_members[placement.member[rank]];
    formed->leaf_member = placement.leaf_member[rank];
    send_peers(roster, &roster->ranks[rank].session);
    session_send(&roster->ranks[rank].session, &message);
  }
}

void formation_free(struct formation *formation) {
  pool_lease_close(&formation->lease);
}
