#include "core/task/receive/swap_policy.h"

#include "core/agg/key_load.h"

enum {
  LOWEST_PRICE = 64, /* For the frames of the swap itself, in tuples. */
  MOST_CELLS_TO_SEED = 1 << 18,

  /* In misses for each cell. A trial costs about an eighth of the misses that came before it. */
  MISSES_BEFORE_SEEDING = 128,
  MISSES_COUNTED = 64,
  MISSES_OF_TRIAL = 16,
  MOST_DOUBLINGS = 30,
};

static bool is_on_trial(const struct swap_policy *policy) {
  return policy->seedings == 1;
}

static void plan_seeding(struct swap_policy *policy) {
  uint64_t interval = is_on_trial(policy) ? MISSES_OF_TRIAL
                                          : (uint64_t)MISSES_BEFORE_SEEDING
                                                << MIN(policy->seedings, MOST_DOUBLINGS);
  policy->epoch_misses = 0;
  policy->seed_at = interval * policy->cells;
  policy->count_from = (interval - MIN(interval, MISSES_COUNTED)) * policy->cells;
  if (policy->cells > MOST_CELLS_TO_SEED)
    policy->seed_at = policy->count_from = UINT64_MAX;
}

void swap_policy_init(struct swap_policy *policy, ask_layout layout, uint32_t cells,
                      struct hash_seed seed) {
  *policy =
      (struct swap_policy){.cells = (uint64_t)cells * count_bits(geometry_of(layout).all_heads)};
  policy->price = LOWEST_PRICE + policy->cells / 4;
  hot_keys_init(&policy->hot_keys, layout, cells, seed);
  plan_seeding(policy);
}

void swap_policy_free(struct swap_policy *policy) {
  hot_keys_reset(&policy->hot_keys);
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
  if (policy->epoch_misses > policy->count_from &&
      !hot_keys_count(&policy->hot_keys, tuples, count))
    policy->seed_at = 0;
}

void swap_policy_weigh(struct swap_policy *policy, uint32_t offered) {
  uint64_t missed = policy->missed, switch_hits = offered > missed ? offered - missed : 0;
  /* A swap puts the switch's hits at risk. But misses that nearly all repeat are those of a stream
   * that has moved on, whatever still hits. */
  uint64_t at_risk = MIN(switch_hits + switch_hits / 4, missed - missed / 4);
  uint64_t lost_hits = policy->lost_hits + policy->model_hits;
  policy->lost_hits = lost_hits > at_risk && !is_on_trial(policy) ? lost_hits - at_risk : 0;
  policy->missed = policy->model_hits = 0;
  if (policy->epoch_misses > policy->count_from)
    policy->hot_keys.offered += offered;
}

bool swap_policy_wants_swap(const struct swap_policy *policy) {
  return policy->lost_hits > policy->price || policy->epoch_misses >= policy->seed_at;
}

const struct seed *swap_policy_on_swap(struct swap_policy *policy) {
  bool seeds = policy->lost_hits <= policy->price;
  MARK_IF(seeds && is_on_trial(policy), "swap: seeds again after a trial");
  MARK_IF(!seeds, "swap: to a blank copy");
  policy->seedings = seeds ? policy->seedings + 1 : 0;
  policy->lost_hits = 0;
  plan_seeding(policy);
  if (seeds)
    return hot_keys_choose(&policy->hot_keys);
  hot_keys_reset(&policy->hot_keys);
  return NULL;
}

void swap_policy_on_drained(struct swap_policy *policy, uint64_t wasted) {
  policy->price = LOWEST_PRICE + wasted;
}

const struct seed *swap_policy_seeds(const struct swap_policy *policy) {
  return policy->hot_keys.seeds.at;
}

size_t swap_policy_memory(const struct swap_policy *policy) {
  return table_memory(&policy->hot_keys.counts) + policy->hot_keys.seeds.size;
}
