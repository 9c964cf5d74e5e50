#include "core/task/send/lane.h"
#include "support/random.h"

#include <criterion/criterion.h>

struct outcome {
  size_t tuples_sent, most_memory, most_out_at_once;
};

static void collect(struct lane *lane, struct outcome *outcome) {
  outcome->most_out_at_once = MAX(outcome->most_out_at_once, lane->out.bytes);
  outcome->most_memory =
      MAX(outcome->most_memory, combiner_size(&lane->shorts) + table_memory(&lane->narrow.table));
  for (struct block *block; (block = block_queue_pop(&lane->out)); free(block))
    outcome->tuples_sent += block->tuples;
}

/* Each phase draws a million keys, uniformly, from a range of its own. */
static struct outcome combine(size_t limit, uint32_t key_size, const uint64_t *phases) {
  struct combiner_budget budget = {.limit = limit};
  struct packing_terms terms = {1, (struct row_format){8, 4, 4, .largest_value = INT32_MAX}};
  struct schema schema = schema_of(ASK_OP_SUM);
  struct lane *lane = lane_new(
      &(struct lane_config){&schema, 1, &terms, key_loader_find(NULL), {1, 2}, .budget = &budget});
  cr_assert_not_null(lane);
  struct random random = {1};
  struct outcome outcome = {0};
  uint64_t keys[LANE_BATCH][4] = {0};
  uint32_t starts[LANE_BATCH], sizes[LANE_BATCH];
  for (; *phases; phases++) {
    for (size_t done = 0; done < 1000000; done += LANE_BATCH) {
      for (uint32_t i = 0; i < LANE_BATCH; i++) {
        keys[i][0] = *phases + random_below(&random, *phases);
        starts[i] = i * sizeof *keys;
        sizes[i] = key_size;
      }
      while (!lane_is_ready(lane))
        continue;
      lane_add(lane, &(struct key_column){(uint8_t *)keys, sizeof keys, starts, sizes, LANE_BATCH},
               NULL);
      collect(lane, &outcome);
    }
  }
  for (bool done = false; !done; collect(lane, &outcome))
    done = lane_flush(lane);
  lane_free(lane);
  return outcome;
}

Test(lane, grows_its_combiner_only_as_far_as_the_keys_need) {
  for (uint32_t key_size = 8; key_size <= 32; key_size += 24) {
    struct outcome few = combine(32 * MIB, key_size, (uint64_t[]){100, 0});
    cr_assert(few.tuples_sent < 2000 && few.most_memory <= 256 * KIB);
    struct outcome many = combine(32 * MIB, key_size, (uint64_t[]){50000, 0});
    cr_assert_lt(many.tuples_sent, 52000);
  }
}

Test(lane, stays_within_its_budget_and_emits_little_at_a_time) {
  for (uint32_t key_size = 8; key_size <= 32; key_size += 24) {
    struct outcome outcome = combine(3 * MIB, key_size, (uint64_t[]){1 << 30, 0});
    cr_assert_leq(outcome.most_memory, 3 * MIB);
    cr_assert_leq(outcome.most_out_at_once, 512 * KIB);
    cr_assert_gt(outcome.tuples_sent, 990000);
  }
}

Test(lane, combines_again_when_the_stream_turns_hot) {
  for (uint32_t key_size = 8; key_size <= 32; key_size += 24)
    cr_assert_lt(combine(256 * KIB, key_size, (uint64_t[]){1 << 30, 100, 0}).tuples_sent, 1100000);
}
