#include "core/swap_policy.h"

#include "core/key_load.h"

enum {
  LOWEST_PRICE = 64, /* For the frames of the swap itself, in tuples. */
  MOST_CELLS_TO_SEED = 1 << 18,

  /* In misses for each cell. A trial costs about an eighth of the misses that came before it. */
  MISSES_BEFORE_ELECTION = 128,
  MISSES_THAT_VOTE = 64,
  MISSES_OF_TRIAL = 16,
  MOST_TERM_DOUBLINGS = 30,
};

static bool is_on_trial(const struct swap_policy *policy) {
  return policy->elections == 1;
}

static void plan_election(struct swap_policy *policy) {
  uint64_t term = is_on_trial(policy) ? MISSES_OF_TRIAL
                                      : (uint64_t)MISSES_BEFORE_ELECTION
                                            << MIN(policy->elections, MOST_TERM_DOUBLINGS);
  policy->epoch_misses = 0;
  policy->elect_at = term * policy->cells;
  policy->vote_from = (term - MIN(term, MISSES_THAT_VOTE)) * policy->cells;
  if (policy->cells > MOST_CELLS_TO_SEED)
    policy->elect_at = policy->vote_from = UINT64_MAX;
}

void swap_policy_init(struct swap_policy *policy, ask_layout layout, uint32_t cells,
                      struct hash_seed seed) {
  *policy =
      (struct swap_policy){.cells = (uint64_t)cells * count_bits(geometry_of(layout).all_heads)};
  policy->price = LOWEST_PRICE + policy->cells / 4;
  election_init(&policy->election, layout, cells, seed);
  plan_election(policy);
}

void swap_policy_free(struct swap_policy *policy) {
  election_reset(&policy->election);
}

void swap_policy_on_misses(struct swap_policy *policy, const struct short_tuple *tuples,
                           size_t count) {
  uint64_t model_cells = MIN(policy->cells, MOST_MODEL_CELLS);
  uint32_t hits = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t hash = combiner_hash(tuples[i].key);
    uint32_t *cell = &policy->model[hash * model_cells >> 32];
    hits += *cell == hash;
    *cell = hash;
  }
  policy->model_hits += hits;
  policy->missed += (uint32_t)count;
  policy->epoch_misses += count;
  if (policy->epoch_misses > policy->vote_from && !election_vote(&policy->election, tuples, count))
    policy->elect_at = 0;
}

void swap_policy_weigh(struct swap_policy *policy, uint32_t offered) {
  uint64_t missed = policy->missed, switch_hits = offered > missed ? offered - missed : 0;
  /* A swap puts the switch's hits at risk. But misses that nearly all repeat are those of a stream
   * that has moved on, whatever still hits. */
  uint64_t at_risk = MIN(switch_hits + switch_hits / 4, missed - missed / 4);
  uint64_t regret = policy->regret + policy->model_hits;
  policy->regret = regret > at_risk && !is_on_trial(policy) ? regret - at_risk : 0;
  policy->missed = policy->model_hits = 0;
  if (policy->epoch_misses > policy->vote_from)
    policy->election.offered += offered;
}

bool swap_policy_wants_swap(const struct swap_policy *policy) {
  return policy->regret > policy->price || policy->epoch_misses >= policy->elect_at;
}

const struct champion *swap_policy_on_swap(struct swap_policy *policy) {
  bool elects = policy->regret <= policy->price;
  MARK_IF(elects && is_on_trial(policy), "swap: election after a trial");
  MARK_IF(!elects, "swap: to a blank copy");
  policy->elections = elects ? policy->elections + 1 : 0;
  policy->regret = 0;
  plan_election(policy);
  if (elects)
    return election_decide(&policy->election);
  election_reset(&policy->election);
  return NULL;
}

void swap_policy_on_drained(struct swap_policy *policy, uint64_t wasted) {
  policy->price = LOWEST_PRICE + wasted;
}
