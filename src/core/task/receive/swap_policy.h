/* Decides when a swap pays, from nothing but the tuples that the switch forwards, so that it works
 * on every backend. There are two reasons to swap.
 *
 * The stream has moved on. The misses run through a small model of a blank table. Where the model
 * hits more often than the switch, those lost hits add up, until they exceed what the last swap
 * wasted.
 *
 * The stream is steady, and cells went to whichever key came first. The next copy is seeded with
 * the hottest misses. A short trial then measures the keys that this put out, and a second seeding
 * gives each cell to the better of the two. Later seedings come ever more rarely. */
#ifndef ASK_TASK_RECEIVE_SWAP_POLICY_H
#define ASK_TASK_RECEIVE_SWAP_POLICY_H

#include "core/task/receive/hot_keys.h"

enum { MOST_MODEL_CELLS = 4096 };

struct swap_policy {
  uint64_t cells; /* Of all groups, in one copy. */
  uint64_t lost_hits, price;
  uint32_t missed, model_hits; /* Since the last weighing. */
  uint32_t model[MOST_MODEL_CELLS];

  unsigned seedings;                          /* Since the last blank swap. */
  uint64_t epoch_misses, count_from, seed_at; /* All three count misses in this epoch. */
  struct hot_keys hot_keys;
};

void swap_policy_init(struct swap_policy *policy, ask_layout layout, uint32_t cells,
                      struct hash_seed seed);
void swap_policy_free(struct swap_policy *policy);

/* Of one row. */
void swap_policy_on_misses(struct swap_policy *policy, const struct short_tuple *tuples,
                           size_t count);
/* Weighs the misses so far against the tuples that the switch was offered meanwhile. */
void swap_policy_weigh(struct swap_policy *policy, uint32_t offered);
bool swap_policy_wants_swap(const struct swap_policy *policy);
/* Starts the next epoch's count. Returns the keys to seed its copy with, or NULL. */
const struct seed *swap_policy_on_swap(struct swap_policy *policy);
/* For a swap that it did not ask for: the keys that it has chosen keep their cells. */
const struct seed *swap_policy_seeds(const struct swap_policy *policy);
size_t swap_policy_memory(const struct swap_policy *policy);
/* `wasted` counts the drained cells whose keys the receiver had already. */
void swap_policy_on_drained(struct swap_policy *policy, uint64_t wasted);

#endif
