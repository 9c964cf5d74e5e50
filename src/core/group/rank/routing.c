#include "core/group/rank/routing.h"

#include "core/group/pool/checkable.h"
#include "core/group/pool/kernel_set.h"

/* Several, so that the hosts' shares are nearly equal. */
enum { CHUNKS_FOR_EACH_HOST = 4, SHORTEST_CHUNK = 2048 };
/* A result leaves for a whole cluster at once, and must fit a narrow link's queue. */
enum { LARGEST_BURST = 32768 };
/* Sending to all saves a hop. With more members or bytes, the copies take longer than that. */
enum { MOST_DIRECT_MEMBERS = 8, MOST_DIRECT_BYTES = 8192 };

bool routing_start(struct routing *self) {
  const struct rank_place *places = self->places;
  uint16_t neighbours[ASK_MAX_RANKS] = {0};
  for (uint32_t rank = 0; rank < self->ranks; rank++) {
    uint32_t leader = places[rank].leader;
    if (leader > rank || places[leader].leader != leader || ++neighbours[leader] > MOST_NEIGHBOURS)
      return false;
  }
  tree_of_hosts(&self->of_hosts, places, self->ranks, &self->formed);
  tree_of_ranks(&self->of_ranks, self->ranks, self->formed.at_hosts.radix);
  const uint16_t *member_of = self->of_hosts.member_of;
  for (uint32_t rank = 1; rank < self->ranks; rank++)
    self->is_interleaved |= member_of[places[rank].leader] < member_of[places[rank - 1].leader];
  return !(self->formed.at_switch.device.kind && self->ranks > MOST_MEMBERS) &&
         !(routing_is_one_host(self) && routing_has_pool(self));
}

static bool has_kernel(const struct kernel_set *set, const struct signature *signature) {
  return !signature->kernel[0] ||
         kernel_set_has(set, kernel_id(signature->kernel, signature->element_size));
}

bool routing_ranks_can(const struct routing *self, const struct signature *signature) {
  return has_kernel(&self->formed.in_ranks, signature);
}

static bool shares_memory(const struct routing *self) {
  return self->of_hosts.members < self->ranks;
}

static bool is_offered(const struct routing *self, const struct signature *signature) {
  uint8_t type = signature->type, reduction = signature->reduction;
  if (signature->fixed_point || adds_integers(signature)) {
    type = signature->fixed_point || needs_words(signature, self->ranks) ? ASK_TYPE_I32 : type;
    reduction = ASK_REDUCE_SUM;
  } else if (!type_is_float(type) || (signature->element_size == 2 && shares_memory(self))) {
    return false; /* Only a full pool keeps their digests, or knows the wide form. */
  }
  return signature->collective <= ASK_REDUCE_TO_ROOT &&
         self->formed.pool_reductions[type] >> reduction & 1 &&
         self->formed.chunk_size >= SMALLEST_CHECKED_CHUNK;
}

static bool switch_can(const struct routing *self, const struct signature *signature) {
  return routing_has_pool(self) && !is_beyond_checks(signature, self->ranks) &&
         has_kernel(&self->formed.in_switches, signature) &&
         (self->formed.is_full_pool || is_offered(self, signature));
}

/* Only a full pool compares the chunks' terms. In any other, a disagreement shows where it spoils
 * a strong check. */
static bool shows_disagreement(const struct routing *self, const struct signature *signature) {
  if (!routing_has_pool(self) || self->formed.is_full_pool)
    return true;
  bool is_checked = signature->fixed_point || (adds_integers(signature) &&
                                               (!signature->wrap || signature->element_size >= 4));
  return signature->count && (is_checked || !switch_can(self, signature));
}

/* A sparse call needs the count of all ranks' pairs before it can cut its chunks. */
enum lane_kind routing_lane(const struct routing *self, const struct signature *signature) {
  bool is_in_order = !signature->tag[0] && signature->collective != ASK_SPARSE_ALLREDUCE &&
                     shows_disagreement(self, signature);
  return is_in_order ? LANE_IN_ORDER : LANE_AGREED;
}

static enum call_route choose_route(const struct routing *self, const struct signature *signature,
                                    bool may_use_switch, struct failure *failure) {
  bool uses_switch = may_use_switch && switch_can(self, signature);
  /* A user's operator need not commute. */
  bool reorders =
      signature->kernel[0] && signature->algorithm == ASK_ALGORITHM_TREE && self->is_interleaved;
  if (uses_switch && !reorders)
    return ROUTE_SWITCH;
  if (uses_switch && !routing_ranks_can(self, signature))
    fail(
        failure, ASK_ERROR_REFUSED,
        "the tree cannot apply kernel \"%s\" in the order of the ranks: give each leaf consecutive "
        "ranks, load the kernel in every rank, or choose another algorithm",
        signature->kernel);
  else if (!routing_ranks_can(self, signature))
    fail(failure, ASK_ERROR_REFUSED,
         "neither the switch nor every rank has loaded a kernel \"%s\" with elements of %u bytes: "
         "see ASK_KERNELS",
         signature->kernel, signature->element_size);
  return reorders ? ROUTE_RANKS : ROUTE_HOSTS;
}

static void fit_to_hosts(const struct routing *self, struct call_setting *setting,
                         const struct signature *signature) {
  bool is_by_rank = setting->route == ROUTE_RANKS,
       is_local = !is_by_rank && routing_is_one_host(self);
  const struct tree *tree = is_by_rank ? &self->of_ranks : &self->of_hosts;
  uint64_t members = is_local ? self->ranks : tree->members;
  uint64_t size =
      (signature->collective == ASK_SPARSE_ALLREDUCE ? setting->all_pairs : signature->count) *
      signature->element_size;
  uint64_t share = size / (CHUNKS_FOR_EACH_HOST * members);
  if (!is_local)
    share = MIN(share, LARGEST_BURST / tree_cluster_size(tree, 0));
  size *= signature->collective == ASK_ALLGATHER ? self->ranks : 1;
  bool is_small = members <= MOST_DIRECT_MEMBERS && size <= MOST_DIRECT_BYTES / MAX(members - 1, 1);
  /* Two hosts send an array each either way. */
  setting->is_direct = tree->clusters == 1 && (is_small || tree->members == 2);
  setting->chunk_size =
      is_small ? LARGEST_CHUNK
               : (uint32_t)MIN(MAX(roundup(share + 1, 8), SHORTEST_CHUNK), LARGEST_CHUNK);
  setting->travels_wide = tree->clusters > 1 || (!is_local && tree->members < self->ranks);
}

void routing_place(const struct routing *self, struct call_setting *setting,
                   const struct signature *signature, bool may_use_switch,
                   struct failure *failure) {
  setting->rank = self->rank;
  setting->ranks = self->ranks;
  setting->switch_name = self->switch_name;
  setting->has_leaves = self->formed.has_leaves;
  setting->route = choose_route(self, signature, may_use_switch, failure);
  setting->as_words = setting->route == ROUTE_SWITCH && self->formed.at_switch.device.kind;
  setting->chunk_size = self->formed.chunk_size;
  setting->travels_wide = self->formed.has_leaves || shares_memory(self);
  if (setting->route != ROUTE_SWITCH)
    fit_to_hosts(self, setting, signature);
}
