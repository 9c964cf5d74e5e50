/* Gives a group's ranks their places. The root's members are the leaves and the ranks that are
 * behind none, in the order of their lowest rank. */
#include "core/controller.h"
#include "core/group/conveyor.h"
#include "core/group/coordinator.h"
#include "core/group/words.h"

#include <stdio.h>

struct seating {
  uint32_t members, most_members;
  bool has_leaves;
  uint16_t member[ASK_MAX_RANKS], leaf_member[ASK_MAX_RANKS]; /* By rank. */
  uint16_t leaf_members[ASK_MAX_RANKS];                       /* By member. */
};

static void seat(const struct coordinator *self, struct seating *seating) {
  for (uint32_t rank = 0; rank < self->terms.ranks; rank++) {
    uint64_t leaf = self->ranks[rank].leaf;
    uint32_t first = leaf ? 0 : rank;
    while (self->ranks[first].leaf != leaf)
      first++;
    uint16_t member = first == rank ? (uint16_t)seating->members++ : seating->member[first];
    seating->member[rank] = member;
    seating->leaf_member[rank] = seating->leaf_members[member]++;
    seating->has_leaves |= leaf != 0;
    seating->most_members =
        MAX(seating->most_members, MAX(seating->members, seating->leaf_members[member]));
  }
}

static void send_peers(const struct coordinator *self, struct session *session) {
  for (uint32_t first = 0; first < self->terms.ranks; first += PEERS_A_MESSAGE) {
    struct message message = {
        .type = MESSAGE_PEERS,
        .peers = {.first = first, .count = MIN(self->terms.ranks - first, PEERS_A_MESSAGE)}};
    for (uint32_t i = 0; i < message.peers.count; i++)
      message.peers.addresses[i] = self->ranks[first + i].ready.address;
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
static bool avoids_switch(struct coordinator *self) {
  const struct delegate *avoider = NULL, *requirer = NULL;
  for (const struct delegate *each = self->ranks; each < self->ranks + self->terms.ranks; each++) {
    avoider = each->avoids_switch ? each : avoider;
    requirer = each->requires_switch ? each : requirer;
  }
  if (avoider && requirer)
    fail(&self->failure, ASK_ERROR_BACKEND,
         "the ranks disagree on their backend: rank %td has none, and rank %td has %s",
         avoider - self->ranks, requirer - self->ranks, self->node->controller->backend->name);
  return avoider != NULL;
}

void coordinator_form(struct coordinator *self) {
  struct node *node = self->node;
  uint32_t ranks = self->terms.ranks, frame_limit = MAX_FRAME_SIZE;
  for (uint32_t rank = 0; rank < ranks; rank++)
    frame_limit = MIN(frame_limit, self->ranks[rank].ready.frame_limit);
  bool wants_pool = !avoids_switch(self);
  if (self->failure.status)
    return;
  self->is_formed = true;
  struct seating seating = {0};
  seat(self, &seating);
  for (uint32_t rank = 1; rank < ranks; rank++)
    self->is_interleaved |= seating.member[rank] < seating.member[rank - 1];
  struct pool_sizes sizes = pool_sizes_for(seating.most_members, frame_limit);
  struct pool_sizes at_switch = within_limits(sizes, &node->controller->capabilities);
  ask_pool terms = {.members = seating.members,
                    .ranks = ranks,
                    .cells = 2 * at_switch.slots,
                    .chunk_size = at_switch.chunk_size};
  bool fits = !node->controller->capabilities.pools_of_words ||
              (ranks <= MOST_MEMBERS && !seating.has_leaves);
  bool has_pool = wants_pool && fits && pool_lease_open(&self->lease, node, terms, 0);
  if (wants_pool && !has_pool && node->controller->capabilities.cells)
    node_log(node, ASK_LOG_WARN, "%s runs on its hosts: the %s switch %s",
             group_title(&self->terms).text, node->controller->backend->name,
             fits ? "has no pool for it" : "takes no leaves, and at most 32 ranks");

  struct message message = {
      .type = MESSAGE_FORMED,
      .formed = {.chunk_size = sizes.chunk_size,
                 .switch_chunk_size = at_switch.chunk_size,
                 .has_leaves = seating.has_leaves && has_pool,
                 .at_switch = {self->lease.terms.generation, self->lease.terms.member_generation, 0,
                               at_switch.slots, self->lease.terms.index, self->lease.terms.device},
                 .at_hosts = {node_new_generation(node), node_new_generation(node),
                              .slots = roundup(sizes.slots, RUN_LENGTH * MAX(ranks, 1))}}};
  struct message_formed *formed = &message.formed;
  snprintf(formed->backend, sizeof formed->backend, "%s",
           has_pool ? node->controller->backend->name : "none");
  for (uint32_t rank = 0; rank < ranks; rank++) {
    formed->at_switch.member = seating.member[rank];
    formed->at_hosts.member = rank;
    formed->leaf_members = seating.leaf_members[seating.member[rank]];
    formed->leaf_member = seating.leaf_member[rank];
    send_peers(self, &self->ranks[rank].session);
    session_send(&self->ranks[rank].session, &message);
  }
}
