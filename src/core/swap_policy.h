/* Decides when a swap pays, from nothing but the tuples that the switch forwards, so that it works
 * on every backend. There are two reasons to swap.
 *
 * The stream has moved on. The misses run through a small model of a blank table. Where the model
 * hits more often than the switch, regret grows, until it exceeds what the last swap wasted.
 *
 * The stream is steady, and cells went to whichever key came first. An election seeds the next copy
 * with the hottest misses. A short trial then measures the keys that it put out, and a second
 * election gives each cell to the better of the two. Later elections come ever more rarely. */
#ifndef ASK_CORE_SWAP_POLICY_H
#define ASK_CORE_SWAP_POLICY_H

#include "core/election.h"

enum { MOST_MODEL_CELLS = 4096 };

struct swap_policy {
  uint64_t cells; /* Of all groups, in one copy. */
  uint64_t regret, price;
  uint32_t missed, model_hits; /* Since the last weighing. */
  uint32_t model[MOST_MODEL_CELLS];

  unsigned elections;                         /* Since the last blank swap. */
  uint64_t epoch_misses, vote_from, elect_at; /* All three count misses in this epoch. */
  struct election election;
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
const struct champion *swap_policy_on_swap(struct swap_policy *policy);
/* `wasted` counts the drained cells whose keys the receiver had already. */
void swap_policy_on_drained(struct swap_policy *policy, uint64_t wasted);

#endif
