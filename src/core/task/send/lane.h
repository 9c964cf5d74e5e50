/* One thread's share of a sender: it combines, partitions and packs tuples into blocks, and touches
 * nothing that another lane does but the memory budget. */
#ifndef ASK_TASK_SEND_LANE_H
#define ASK_TASK_SEND_LANE_H

#include "core/agg/combiner.h"
#include "core/agg/key_load.h"
#include "core/agg/table.h"
#include "core/task/send/packer.h"
#include "core/task/send/stamper.h"

#include <stdatomic.h>

enum { LANE_BATCH = COMBINER_BATCH };

/* What the combiners of one sender may take together. */
struct combiner_budget {
  size_t limit; /* 0 turns combining off. */
  atomic_size_t used;
  atomic_size_t lanes;
};

struct lane_config {
  const struct schema *schema;
  uint32_t partitions;
  const struct packing_terms *terms; /* For each partition. */
  const struct key_loader *loader;
  struct hash_seed seed;
  struct combiner_budget *budget;
  bool digests_input;
  bool is_local;           /* All of its receivers are in this process. */
  struct workers *workers; /* For a lane that must not stall, as in struct pages. */
};

/* Whether a combiner is worth its time. One that is not rests, then gets another try. */
struct payoff {
  size_t taken, passed;
  size_t resting_for;
};

/* Keys gather in the table until it is full. It then empties a little with each batch. */
struct gathering {
  struct table table;
  struct payoff payoff;
  bool is_full;
  size_t entries_flushed;
  uint64_t generation; /* Rises when it has emptied. */
};

struct long_batch {
  size_t count;
  struct long_key keys[LANE_BATCH];
  int64_t *values;
};

struct lane {
  struct lane_config config;
  struct block_queue out;
  bool out_of_memory;
  size_t budget_held;
  uint64_t input_digest; /* Of the tuples as they were added, in whatever order. */

  struct stamper stamper; /* Whoever adds keys has it stamp them first. */

  struct combiner shorts; /* For a schema of one word. */
  struct payoff short_payoff;
  struct gathering narrow, wide; /* For all other keys. */

  /* Too large for the stack of a caller's thread. */
  struct short_key keys[LANE_BATCH];
  uint32_t hashes[LANE_BATCH + COMBINER_LOOKAHEAD];
  struct short_tuple passed[LANE_BATCH];
  uint16_t guesses[1 << 16]; /* Positions in the wide table, by hash. */
  struct long_batch set_aside;
  int64_t *words; /* Of a batch whose values cannot be used as they are. */

  /* Long keys that come a few at a time wait for company, so that their cache misses overlap. */
  struct long_batch waiting;
  size_t waiting_size;
  uint8_t waiting_bytes[4 * KIB];

  struct packer packers[];
};

struct lane *lane_new(const struct lane_config *config);
void lane_free(struct lane *lane);

/* Does a short step of any growing that the next add would otherwise stall for. Returns true if
 * there was none. */
bool lane_is_ready(struct lane *lane);
/* Takes at most LANE_BATCH tuples, each with its words side by side; NULL gives ones. Like
 * lane_flush(), it adds a bounded amount to `out`, and sets out_of_memory if it has lost any. */
void lane_add(struct lane *lane, const struct key_column *column, const int64_t *given);

/* Before each batch of wide tuples: whether to look for their keys in the wide table. */
bool lane_combines_wide(struct lane *lane, size_t count);
/* Gives each key's position there, or returns false if the table is full. The caller merges into
 * those entries, and says how many tuples that were. */
bool lane_find_wide(struct lane *lane, const struct key_column *column, uint32_t *positions);
static inline void lane_count_combined(struct lane *lane, size_t count) {
  lane->wide.payoff.taken += count;
}
/* Sends wide tuples on as they are. */
void lane_pass_wide(struct lane *lane, const struct key_column *column, const int64_t *words);

static inline size_t lane_memory_share(const struct lane *lane) {
  return lane->config.budget->limit / lane->config.budget->lanes;
}

/* Moves some of what the lane holds to `out`. Returns true when nothing is left. No add may follow.
 */
bool lane_flush(struct lane *lane);

#endif
