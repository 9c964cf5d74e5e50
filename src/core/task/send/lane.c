#include "core/task/send/lane.h"

#include "core/agg/op.h"

#define FIRST_COMBINER_SIZE (64 * KIB)
#define SMALLEST_COMBINER_SIZE ((size_t)128)
#define LARGEST_COMBINER_SIZE (4096 * MIB)
enum { FEW_LONGS = 32, GROWTH = 4, REST_FACTOR = 16 };

struct lane *lane_new(const struct lane_config *config) {
  struct lane *lane = calloc(1, sizeof *lane + config->partitions * sizeof(struct packer));
  if (!lane)
    return NULL;
  lane->config = *config;
  lane->shorts.op = op_arithmetic(config->op);
  table_init(&lane->longs, config->seed, op_identity(config->op));
  for (uint32_t i = 0; i < config->partitions; i++)
    packer_init(&lane->packers[i], config->terms[i], i, config->partitions, &lane->out);
  config->budget->lanes++;
  return lane;
}

void lane_free(struct lane *lane) {
  if (!lane)
    return;
  for (uint32_t i = 0; i < lane->config.partitions; i++)
    packer_free(&lane->packers[i]);
  combiner_free(&lane->shorts);
  table_free(&lane->longs);
  block_queue_free(&lane->out);
  free(lane);
}

/* What both combiners of this lane may hold: an equal share, if the others have left that much. */
static size_t memory_allowed(struct lane *lane) {
  struct combiner_budget *budget = lane->config.budget;
  size_t held = combiner_size(&lane->shorts) + table_memory(&lane->longs);
  if (held != lane->budget_held)
    budget->used += held - lane->budget_held;
  lane->budget_held = held;
  size_t used = budget->used, unused = budget->limit > used ? budget->limit - used : 0;
  return MAX(held, MIN(budget->limit / budget->lanes, held + unused));
}

static void pack_shorts(struct lane *lane, const struct short_tuple *tuples, size_t count) {
  uint32_t partitions = lane->config.partitions;
  for (size_t i = 0, run = partitions == 1 ? count : 1; i < count; i += run) {
    uint64_t fingerprint = short_key_hash(tuples[i].key, FINGERPRINT_SEED);
    struct packer *packer = &lane->packers[fingerprint_partition(fingerprint, partitions)];
    packer_add_short(packer, &tuples[i], run);
    lane->out_of_memory |= packer->out_of_memory;
  }
}

static void pack_long(struct lane *lane, struct long_key key, int64_t value) {
  uint64_t fingerprint = long_key_hash(key, FINGERPRINT_SEED);
  struct packer *packer =
      &lane->packers[fingerprint_partition(fingerprint, lane->config.partitions)];
  packer_add_record(packer, key, value, fingerprint);
  lane->out_of_memory |= packer->out_of_memory;
}

static bool is_resting(struct payoff *payoff, size_t tuples) {
  bool resting = payoff->resting_for > 0;
  payoff->resting_for -= MIN(payoff->resting_for, tuples);
  return resting;
}

/* A lookup costs about a quarter of what sending the tuple does. */
static void judge(struct payoff *payoff) {
  bool pays = 4 * payoff->passed < 3 * payoff->taken;
  *payoff = (struct payoff){.resting_for = pays ? 0 : REST_FACTOR * payoff->taken};
}

static bool grow_shorts(struct lane *lane) {
  size_t size = combiner_size(&lane->shorts);
  size_t wanted = size ? MIN(GROWTH * size, LARGEST_COMBINER_SIZE) : FIRST_COMBINER_SIZE;
  size_t allowed = floor_power_of_two(memory_allowed(lane) - table_memory(&lane->longs));
  size_t next = MIN(wanted, allowed);
  return next > size && next >= SMALLEST_COMBINER_SIZE && combiner_resize(&lane->shorts, next);
}

/* It grows with the keys that it has met, so that a longer stream of the same keys takes no more.
 */
static void review_shorts(struct lane *lane) {
  size_t entries = combiner_entries(&lane->shorts);
  if (lane->shorts.occupied > entries / 4 && grow_shorts(lane))
    lane->short_payoff = (struct payoff){0};
  else if (lane->short_payoff.passed > entries / 2)
    judge(&lane->short_payoff);
}

static void add_shorts(struct lane *lane, const struct short_key *keys, const uint32_t *hashes,
                       const int64_t *values, size_t count) {
  struct short_tuple *passed = lane->passed;
  size_t passed_count = 0;
  if ((lane->shorts.bucket_count || grow_shorts(lane)) && !is_resting(&lane->short_payoff, count)) {
    passed_count = combiner_add(&lane->shorts, keys, hashes, values, count, passed);
    lane->short_payoff.taken += count;
    lane->short_payoff.passed += passed_count;
    review_shorts(lane);
  } else {
    for (size_t i = 0; i < count; i++) {
      passed[passed_count] = (struct short_tuple){keys[i], values[i]};
      passed_count += !short_key_blank(keys[i]);
    }
  }
  pack_shorts(lane, passed, passed_count);
}

/* Returns true when the table is empty. */
static bool flush_some_longs(struct lane *lane) {
  struct table *table = &lane->longs;
  for (size_t bytes = 0; lane->longs_flushed < table->count; lane->longs_flushed++) {
    if (bytes >= 64 * KIB)
      return false;
    const struct short_tuple *entry = table_entry(table, lane->longs_flushed);
    pack_long(lane, table_key(table, entry), entry->value);
    bytes += table_key(table, entry).size;
  }
  table_free(table);
  lane->longs_flushed = 0;
  return true;
}

static bool combine_longs(struct lane *lane, const struct long_key *keys, const int64_t *values,
                          size_t count) {
  struct table *table = &lane->longs;
  size_t key_bytes = 0;
  for (size_t i = 0; i < count; i++)
    key_bytes += keys[i].size;
  size_t allowed = memory_allowed(lane) - combiner_size(&lane->shorts);
  if (table_memory_after(table, count, key_bytes) > allowed ||
      !table_reserve(table, count, key_bytes)) {
    lane->long_payoff.passed = table->count;
    judge(&lane->long_payoff);
    MARK_IF(table->count, "sender: table of long keys is full");
    lane->longs_full = true;
    return false;
  }
  uint32_t positions[TABLE_BATCH];
  table_find_long(table, keys, count, positions);
  for (size_t i = 0; i < count; i++)
    if (!op_apply(lane->config.op, &table_entry(table, positions[i])->value, values[i]))
      pack_long(lane, keys[i], values[i]);
  lane->long_payoff.taken += count;
  return true;
}

/* Long keys gather in a table until it is full. It then empties a little with each batch. */
static void add_longs(struct lane *lane, const struct long_batch *batch) {
  for (size_t first = 0; first < batch->count; first += TABLE_BATCH) {
    size_t count = MIN(batch->count - first, TABLE_BATCH);
    if (lane->longs_full)
      lane->longs_full = !flush_some_longs(lane);
    if (lane->longs_full || is_resting(&lane->long_payoff, count) ||
        !combine_longs(lane, batch->keys + first, batch->values + first, count))
      for (size_t i = first; i < first + count; i++)
        pack_long(lane, batch->keys[i], batch->values[i]);
  }
}

static void add_waiting_longs(struct lane *lane) {
  add_longs(lane, &lane->waiting);
  lane->waiting.count = lane->waiting_size = 0;
}

static void add_or_keep_longs(struct lane *lane, const struct long_batch *batch) {
  size_t size = 0;
  for (size_t i = 0; i < MIN(batch->count, FEW_LONGS); i++)
    size += batch->keys[i].size;
  if (batch->count > FEW_LONGS || size > sizeof lane->waiting_bytes) {
    add_longs(lane, batch);
    return;
  }
  if (lane->waiting_size + size > sizeof lane->waiting_bytes)
    add_waiting_longs(lane);
  for (size_t i = 0; i < batch->count; i++) {
    struct long_key key = batch->keys[i];
    key.bytes = memcpy(lane->waiting_bytes + lane->waiting_size, key.bytes, key.size);
    lane->waiting_size += key.size;
    lane->waiting.keys[lane->waiting.count] = key;
    lane->waiting.values[lane->waiting.count++] = batch->values[i];
  }
}

/* Moves the keys that the loader cut to `longs`, and leaves blanks in their places. */
static void set_longs_aside(const struct key_column *column, const int64_t *values,
                            const uint8_t *cut, struct short_key *keys, uint32_t *hashes,
                            struct long_batch *longs) {
  for (size_t first = 0; first < column->count; first += 64) {
    for (uint64_t bits = load64(cut + first / 8); bits; bits &= bits - 1) {
      size_t i = first + (size_t)__builtin_ctzll(bits);
      struct long_key key = {column->bytes + column->starts[i], column->sizes[i]};
      if (short_key_from(&keys[i], key.bytes, key.size)) {
        hashes[i] = combiner_hash(keys[i]);
        continue;
      }
      keys[i] = (struct short_key){0};
      hashes[i] = 0;
      longs->keys[longs->count] = key;
      longs->values[longs->count++] = values[i];
    }
  }
}

static uint64_t digest_of_input(const struct key_column *column, const int64_t *values) {
  uint64_t digest = 0;
  for (size_t i = 0; i < column->count; i++) {
    uint64_t fingerprint = key_fingerprint(column->bytes + column->starts[i], column->sizes[i]);
    /* Not linear in the value, as a sum's is: 1 and 3 have another maximum than 2 and 2. */
    digest +=
        short_key_hash((struct short_key){fingerprint, (uint64_t)values[i]}, FINGERPRINT_SEED);
  }
  return digest;
}

void lane_add(struct lane *lane, const struct key_column *column, const int64_t *values) {
  static const int64_t ones[LANE_BATCH] = {[0 ... LANE_BATCH - 1] = 1};
  if (!values || lane->config.op == ASK_OP_COUNT)
    values = ones;
  if (lane->config.digests_input)
    lane->input_digest += digest_of_input(column, values);
  uint8_t cut[LANE_BATCH / 8] = {0};
  lane->config.load(column, lane->keys, lane->hashes, cut);
  memset(lane->hashes + column->count, 0, COMBINER_LOOKAHEAD * sizeof *lane->hashes);
  lane->set_aside.count = 0;
  set_longs_aside(column, values, cut, lane->keys, lane->hashes, &lane->set_aside);
  if (lane->set_aside.count < column->count)
    add_shorts(lane, lane->keys, lane->hashes, values, column->count);
  add_or_keep_longs(lane, &lane->set_aside);
}

bool lane_flush(struct lane *lane) {
  add_waiting_longs(lane);
  struct short_tuple *passed = lane->passed;
  size_t count = combiner_flush(&lane->shorts, passed, LANE_BATCH);
  pack_shorts(lane, passed, count);
  if (count || !flush_some_longs(lane))
    return false;
  combiner_free(&lane->shorts);
  for (uint32_t i = 0; i < lane->config.partitions; i++) {
    packer_flush(&lane->packers[i]);
    lane->out_of_memory |= lane->packers[i].out_of_memory;
  }
  return true;
}
