#include "core/task/send/lane.h"

#include "core/agg/digest.h"

#define FIRST_COMBINER_SIZE (64 * KIB)
#define SMALLEST_COMBINER_SIZE ((size_t)128)
#define LARGEST_COMBINER_SIZE (4096 * MIB)
enum { FEW_LONGS = 32, GROWTH = 4, REST_FACTOR = 16 };

static size_t words_of(const struct lane *lane) {
  return lane->config.schema->words;
}

struct lane *lane_new(const struct lane_config *config) {
  size_t words = LANE_BATCH * (size_t)config->schema->words;
  struct lane *lane = calloc(1, sizeof *lane + config->partitions * sizeof(struct packer));
  if (!lane || !(lane->words = malloc(3 * words * sizeof(int64_t)))) {
    free(lane);
    return NULL;
  }
  lane->config = *config;
  lane->set_aside.values = lane->words + words;
  lane->waiting.values = lane->words + 2 * words;
  lane->shorts.op = op_arithmetic(config->schema->ops[0]);
  struct table *narrow = &lane->narrow.table, *wide = &lane->wide.table;
  table_init(narrow, config->seed, config->schema, TABLE_NARROW);
  table_init(wide, config->seed, config->schema, TABLE_WIDE);
  narrow->hash_longs = wide->hash_longs = config->loader->hash_longs;
  struct pages *all[] = {&lane->shorts.buckets, &lane->shorts.resized, &narrow->index,
                         &narrow->entries,      &narrow->key_bytes,    &wide->index,
                         &wide->entries,        &wide->key_bytes};
  for (size_t i = 0; i < COUNT_OF(all); i++)
    all[i]->workers = config->workers;
  for (uint32_t i = 0; i < config->partitions; i++)
    packer_init(&lane->packers[i], &config->terms[i], config->schema, i, config->partitions,
                &lane->out);
  config->budget->lanes++;
  return lane;
}

void lane_free(struct lane *lane) {
  if (!lane)
    return;
  for (uint32_t i = 0; i < lane->config.partitions; i++)
    packer_free(&lane->packers[i]);
  combiner_free(&lane->shorts);
  table_free(&lane->narrow.table);
  table_free(&lane->wide.table);
  block_queue_free(&lane->out);
  pages_free(&lane->stamper.bytes);
  free(lane->words);
  free(lane);
}

/* How much more the combiners of this lane may hold: up to an equal share, if the others have left
 * that much. */
static size_t memory_left(struct lane *lane) {
  struct combiner_budget *budget = lane->config.budget;
  size_t held = combiner_size(&lane->shorts) + table_memory(&lane->narrow.table) +
                table_memory(&lane->wide.table);
  if (held != lane->budget_held)
    budget->used += held - lane->budget_held;
  lane->budget_held = held;
  size_t used = budget->used, unused = budget->limit > used ? budget->limit - used : 0;
  return MIN(MAX(lane_memory_share(lane), held) - held, unused);
}

static struct packer *packer_for(struct lane *lane, uint64_t fingerprint) {
  struct packer *packer =
      &lane->packers[fingerprint_partition(fingerprint, lane->config.partitions)];
  packer_update(packer);
  return packer;
}

static void pack_shorts(struct lane *lane, const struct short_tuple *tuples, size_t count) {
  for (size_t i = 0, run = lane->config.partitions == 1 ? count : 1; i < count; i += run) {
    struct packer *packer = packer_for(lane, short_key_hash(tuples[i].key, FINGERPRINT_SEED));
    packer_add_tuples(packer, &tuples[i], run);
    lane->out_of_memory |= packer_has_lost_any(packer);
  }
}

static void pack_longs(struct lane *lane, const struct long_key *keys, const int64_t *values,
                       size_t count) {
  uint64_t fingerprints[TABLE_BATCH];
  long_key_fingerprints(keys, count, fingerprints);
  for (size_t i = 0, run = lane->config.partitions == 1 ? count : 1; i < count; i += run) {
    struct packer *packer = packer_for(lane, fingerprints[i]);
    scatter_add_longs(&packer->records, keys + i, fingerprints + i, values + i * words_of(lane),
                      run);
    lane->out_of_memory |= packer_has_lost_any(packer);
  }
}

static void pack_short(struct lane *lane, struct short_key key, const int64_t *values) {
  uint64_t fingerprint = short_key_hash(key, FINGERPRINT_SEED);
  struct packer *packer = packer_for(lane, fingerprint);
  packer_add_narrow(packer, key, fingerprint, values);
  lane->out_of_memory |= packer_has_lost_any(packer);
}

static void pack_narrow(struct lane *lane, struct key_batch keys, size_t first, size_t count,
                        const int64_t *values) {
  if (keys.longs)
    pack_longs(lane, keys.longs + first, values + first * words_of(lane), count);
  for (size_t i = first; !keys.longs && i < first + count; i++)
    pack_short(lane, keys.shorts[i], values + i * words_of(lane));
}

static void pack_wide(struct lane *lane, struct long_key key, const int64_t *words) {
  uint64_t fingerprint = key_fingerprint(key.bytes, key.size);
  struct packer *packer = packer_for(lane, fingerprint);
  packer_add_wide(packer, key, fingerprint, words);
  lane->out_of_memory |= packer_has_lost_any(packer);
}

static bool is_resting(struct payoff *payoff, size_t tuples) {
  bool resting = payoff->resting_for > 0;
  payoff->resting_for -= MIN(payoff->resting_for, tuples);
  return resting;
}

/* A lookup costs about a quarter of what sending the tuple does, and more than half of what handing
 * it to a store in this process does. */
static void judge(const struct lane *lane, struct payoff *payoff) {
  bool pays = 20 * payoff->passed < (lane->config.is_local ? 9 : 15) * payoff->taken;
  *payoff = (struct payoff){.resting_for = pays ? 0 : REST_FACTOR * payoff->taken};
}

static bool grow_shorts(struct lane *lane) {
  size_t size = combiner_size(&lane->shorts);
  size_t wanted = size ? MIN(GROWTH * size, LARGEST_COMBINER_SIZE) : FIRST_COMBINER_SIZE;
  size_t allowed = floor_power_of_two(size + memory_left(lane));
  size_t next = MIN(wanted, allowed);
  return next > size && next >= SMALLEST_COMBINER_SIZE &&
         combiner_begin_resize(&lane->shorts, next);
}

/* It grows with the keys that it has met, so that a longer stream of the same keys takes no more.
 */
static void review_shorts(struct lane *lane) {
  size_t entries = combiner_entries(&lane->shorts);
  if (lane->shorts.occupied > entries / 4 && grow_shorts(lane))
    lane->short_payoff = (struct payoff){0};
  else if (lane->short_payoff.passed > entries / 2)
    judge(lane, &lane->short_payoff);
}

static void add_shorts(struct lane *lane, const struct short_key *keys, const uint32_t *hashes,
                       const int64_t *values, size_t count) {
  struct short_tuple *passed = lane->passed;
  size_t passed_count = 0;
  if ((combiner_size(&lane->shorts) || grow_shorts(lane)) &&
      !is_resting(&lane->short_payoff, count)) {
    while (!combiner_resize_some(&lane->shorts))
      continue;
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
static bool flush_some_entries(struct lane *lane, struct gathering *from) {
  struct table *table = &from->table;
  uint64_t fingerprints[TABLE_BATCH];
  size_t *at = &from->entries_flushed;
  for (size_t i = 0, bytes = 0, until = lane->out.bytes + 256 * KIB; *at < table->count;
       i++, ++*at) {
    if (bytes >= 64 * KIB || lane->out.bytes >= until)
      return false;
    if (i % TABLE_BATCH == 0)
      table_fingerprints(table, *at, MIN(table->count - *at, TABLE_BATCH), fingerprints);
    uint64_t fingerprint = fingerprints[i % TABLE_BATCH];
    struct packer *packer = packer_for(lane, fingerprint);
    packer_add_entry(packer, table, *at, fingerprint);
    lane->out_of_memory |= packer_has_lost_any(packer);
    bytes += table_key(table, *at).size + table->entry_size - table->key_size;
  }
  (from->payoff.resting_for ? table_free : table_clear)(table);
  from->entries_flushed = 0;
  from->generation++;
  return true;
}

static bool table_may_take(struct lane *lane, const struct table *table, size_t keys,
                           size_t key_bytes) {
  return table_memory_after(table, keys, key_bytes) <=
         MIN(table_memory(table) + memory_left(lane), LARGEST_COMBINER_SIZE);
}

static bool is_gathering(struct lane *lane, struct gathering *into, size_t tuples) {
  if (into->is_full)
    into->is_full = !flush_some_entries(lane, into);
  return !into->is_full && !is_resting(&into->payoff, tuples);
}

static void call_full(const struct lane *lane, struct gathering *into) {
  into->payoff.passed = into->table.count;
  judge(lane, &into->payoff);
  MARK_IF(into->table.count, "sender: table is full");
  into->is_full = true;
}

static bool find_keys(struct lane *lane, struct gathering *into, struct key_batch keys,
                      uint32_t *positions) {
  struct table *table = &into->table;
  size_t key_bytes = key_batch_bytes(keys);
  if (table_may_take(lane, table, keys.count, key_bytes) &&
      table_reserve(table, keys.count, key_bytes)) {
    table_find(table, keys, positions);
    return true;
  }
  call_full(lane, into);
  return false;
}

static bool combine_in_table(struct lane *lane, struct key_batch keys, const int64_t *values) {
  struct table *table = &lane->narrow.table;
  size_t words = words_of(lane);
  uint32_t positions[TABLE_BATCH];
  if (!is_gathering(lane, &lane->narrow, keys.count) ||
      !find_keys(lane, &lane->narrow, keys, positions))
    return false;
  struct short_tuple *entries = table->entries.at;
  bool is_one_sum = words == 1 && lane->shorts.op == ASK_OP_SUM;
  for (size_t i = 0; is_one_sum && i < keys.count; i++)
    if (UNLIKELY(!op_apply(ASK_OP_SUM, &entries[positions[i]].value, values[i])))
      pack_narrow(lane, keys, i, 1, values);
  for (size_t i = 0; !is_one_sum && i < keys.count; i++)
    if (!schema_apply(lane->config.schema, table_words(table, positions[i]), values + i * words))
      pack_narrow(lane, keys, i, 1, values);
  lane->narrow.payoff.taken += keys.count;
  return true;
}

static struct key_batch table_batch_at(struct key_batch all, size_t first) {
  return (struct key_batch){all.shorts ? all.shorts + first : NULL,
                            all.longs ? all.longs + first : NULL,
                            .count = MIN(all.count - first, TABLE_BATCH)};
}

static void add_to_table(struct lane *lane, struct key_batch all, const int64_t *values) {
  for (size_t first = 0; first < all.count; first += TABLE_BATCH) {
    struct key_batch keys = table_batch_at(all, first);
    const int64_t *words = values + first * words_of(lane);
    if (!combine_in_table(lane, keys, words))
      pack_narrow(lane, keys, 0, keys.count, words);
  }
}

static void add_longs(struct lane *lane, const struct long_batch *batch) {
  add_to_table(lane, (struct key_batch){.longs = batch->keys, .count = batch->count},
               batch->values);
}

static void add_waiting_longs(struct lane *lane) {
  add_longs(lane, &lane->waiting);
  lane->waiting.count = lane->waiting_size = 0;
}

static void append_long(struct long_batch *batch, struct long_key key, const int64_t *values,
                        size_t words) {
  for (size_t i = 0; i < words; i++)
    batch->values[batch->count * words + i] = values[i];
  batch->keys[batch->count++] = key;
}

static void add_or_keep_longs(struct lane *lane, const struct long_batch *batch) {
  size_t size = key_batch_bytes(
      (struct key_batch){.longs = batch->keys, .count = MIN(batch->count, FEW_LONGS)});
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
    append_long(&lane->waiting, key, batch->values + i * words_of(lane), words_of(lane));
  }
}

/* Moves the keys that the loader cut to `set_aside`, and leaves blanks in their places. */
static void set_longs_aside(struct lane *lane, const struct key_column *column,
                            const int64_t *values, const uint8_t *cut) {
  lane->set_aside.count = 0;
  for (size_t first = 0; first < column->count; first += 64) {
    for (uint64_t bits = load64(cut + first / 8); bits; bits &= bits - 1) {
      size_t i = first + (size_t)__builtin_ctzll(bits);
      struct long_key key = {column->bytes + column->starts[i], column->sizes[i]};
      if (short_key_from(&lane->keys[i], key.bytes, key.size)) {
        lane->hashes[i] = combiner_hash(lane->keys[i]);
        continue;
      }
      lane->keys[i] = (struct short_key){0};
      lane->hashes[i] = 0;
      append_long(&lane->set_aside, key, values + i * words_of(lane), words_of(lane));
    }
  }
}

/* Closes the gaps that long keys have left. */
static void add_shorts_of_several_words(struct lane *lane, const int64_t *values, size_t count) {
  size_t words = words_of(lane), kept = 0;
  for (size_t i = 0; lane->set_aside.count && i < count; i++) {
    memmove(lane->words + kept * words, values + i * words, words * sizeof *values);
    lane->keys[kept] = lane->keys[i];
    kept += !short_key_blank(lane->keys[i]);
  }
  add_to_table(lane, (struct key_batch){lane->keys, .count = count - lane->set_aside.count},
               kept ? lane->words : values);
}

/* Not linear in the values, as a sum's digest is: 1 and 3 have another maximum than 2 and 2. */
static uint64_t digest_of_input(const struct key_column *column, const int64_t *values,
                                size_t words) {
  uint64_t digest = 0;
  for (size_t i = 0; i < column->count; i++) {
    uint64_t hash = key_fingerprint(column->bytes + column->starts[i], column->sizes[i]);
    for (size_t word = 0; word < words; word++)
      hash = short_key_hash((struct short_key){hash, (uint64_t)*values++}, FINGERPRINT_SEED);
    digest += hash;
  }
  return digest;
}

/* With 1 for each word that counts, or that has no value. */
static const int64_t *values_to_merge(struct lane *lane, const int64_t *values, size_t count) {
  static const int64_t ones[LANE_BATCH] = {[0 ... LANE_BATCH - 1] = 1};
  const struct schema *schema = lane->config.schema;
  if (values && !memchr(schema->ops, ASK_OP_COUNT, schema->words))
    return values;
  if (schema->words == 1)
    return ones;
  for (size_t first = 0; first < count * schema->words; first += schema->words)
    for (size_t word = 0; word < schema->words; word++)
      lane->words[first + word] =
          values && schema->ops[word] != ASK_OP_COUNT ? values[first + word] : 1;
  return lane->words;
}

static bool grows_ahead(struct lane *lane, struct gathering *each) {
  enum { MOST_NEW_KEYS = 2 * LANE_BATCH, FEW_ENTRIES = 8 * LANE_BATCH };
  struct table *table = &each->table;
  return table->count >= FEW_ENTRIES && !each->is_full && table_is_crowded(table, MOST_NEW_KEYS) &&
         table_may_take(lane, table, MOST_NEW_KEYS, 0) && table_grow(table, MOST_NEW_KEYS);
}

bool lane_is_ready(struct lane *lane) {
  return combiner_resize_some(&lane->shorts) && !grows_ahead(lane, &lane->narrow) &&
         !grows_ahead(lane, &lane->wide);
}

/* As with UUIDs and URLs. The loader would only cut them all. */
static bool add_if_all_long(struct lane *lane, const struct key_column column,
                            const int64_t *values) {
  if (column.count <= FEW_LONGS || column.sizes[0] <= SHORT_KEY_SIZE)
    return false;
  uint32_t excess = 0;
  for (size_t i = 0; i < column.count; i++)
    excess |= column.sizes[i] - (SHORT_KEY_SIZE + 1);
  if (excess > INT32_MAX)
    return false;
  struct long_key *keys = lane->set_aside.keys;
  for (size_t i = 0; i < column.count; i++)
    keys[i] = (struct long_key){column.bytes + column.starts[i], column.sizes[i]};
  add_to_table(lane, (struct key_batch){.longs = keys, .count = column.count}, values);
  return true;
}

void lane_add(struct lane *lane, const struct key_column *column, const int64_t *given) {
  const int64_t *values = values_to_merge(lane, given, column->count);
  if (lane->config.digests_input)
    lane->input_digest += digest_of_input(column, values, words_of(lane));
  if (add_if_all_long(lane, *column, values))
    return;
  uint8_t cut[LANE_BATCH / 8] = {0};
  lane->config.loader->load(column, lane->keys, lane->hashes, cut);
  memset(lane->hashes + column->count, 0, COMBINER_LOOKAHEAD * sizeof *lane->hashes);
  set_longs_aside(lane, column, values, cut);
  if (words_of(lane) > 1)
    add_shorts_of_several_words(lane, values, column->count);
  else if (lane->set_aside.count < column->count)
    add_shorts(lane, lane->keys, lane->hashes, values, column->count);
  add_or_keep_longs(lane, &lane->set_aside);
}

bool lane_combines_wide(struct lane *lane, size_t count) {
  if (lane->wide.table.arena.size && !lane->wide.is_full && !memory_left(lane))
    call_full(lane, &lane->wide); /* Sketches grow with no new key. */
  return lane->config.budget->limit && is_gathering(lane, &lane->wide, count);
}

static bool find_wide_keys(struct lane *lane, struct key_batch all, uint32_t *positions) {
  for (size_t first = 0; first < all.count; first += TABLE_BATCH)
    if (!find_keys(lane, &lane->wide, table_batch_at(all, first), positions + first))
      return false;
  return true;
}

/* While the keys are few, a guess from the loader's hash is faster than the index. */
static bool find_wide_shorts(struct lane *lane, size_t count, uint32_t *positions) {
  const struct table table = lane->wide.table;
  if (!table.count || table.count > COUNT_OF(lane->guesses) / 4)
    return find_wide_keys(lane, (struct key_batch){lane->keys, .count = count}, positions);
  uint16_t misses[LANE_BATCH];
  size_t missed = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t guess = positions[i] = MIN(lane->guesses[lane->hashes[i] >> 16], table.count - 1);
    misses[missed] = (uint16_t)i;
    missed += !short_key_equal(*(struct short_key *)table_entry(&table, guess), lane->keys[i]);
  }
  uint32_t found[LANE_BATCH];
  for (size_t i = 0; i < missed; i++)
    lane->keys[i] = lane->keys[misses[i]];
  if (!find_wide_keys(lane, (struct key_batch){lane->keys, .count = missed}, found))
    return false;
  for (size_t i = 0; i < missed; i++)
    lane->guesses[lane->hashes[misses[i]] >> 16] = (uint16_t)(positions[misses[i]] = found[i]);
  return true;
}

bool lane_find_wide(struct lane *lane, const struct key_column *column, uint32_t *positions) {
  uint8_t cut[LANE_BATCH / 8] = {0};
  static const uint8_t none[sizeof cut];
  lane->config.loader->load(column, lane->keys, lane->hashes, cut);
  if (memcmp(cut, none, sizeof cut) == 0)
    return find_wide_shorts(lane, column->count, positions);
  /* The short keys move to the front, and their rows are listed from there, and the long ones' from
   * the back. */
  uint32_t *rows = lane->hashes, found[LANE_BATCH];
  size_t shorts = 0, longs = 0;
  for (uint32_t i = 0; i < column->count; i++) {
    struct long_key key = {column->bytes + column->starts[i], column->sizes[i]};
    lane->keys[shorts] = lane->keys[i];
    if (key.size < SHORT_KEY_SIZE || short_key_from(&lane->keys[shorts], key.bytes, key.size)) {
      rows[shorts++] = i;
    } else {
      lane->set_aside.keys[longs++] = key;
      rows[column->count - longs] = i;
    }
  }
  if (!find_wide_keys(lane, (struct key_batch){lane->keys, .count = shorts}, found) ||
      !find_wide_keys(lane, (struct key_batch){.longs = lane->set_aside.keys, .count = longs},
                      found + shorts))
    return false;
  for (size_t i = 0; i < shorts + longs; i++)
    positions[rows[i < shorts ? i : column->count - 1 - (i - shorts)]] = found[i];
  return true;
}

void lane_pass_wide(struct lane *lane, const struct key_column *column, const int64_t *words) {
  size_t size = schema_size(lane->config.schema, true);
  for (size_t i = 0; i < column->count; i++)
    pack_wide(lane, (struct long_key){column->bytes + column->starts[i], column->sizes[i]},
              words + i * size);
}

bool lane_flush(struct lane *lane) {
  if (!combiner_resize_some(&lane->shorts))
    return false;
  add_waiting_longs(lane);
  struct short_tuple *passed = lane->passed;
  size_t count = combiner_flush(&lane->shorts, passed, LANE_BATCH);
  pack_shorts(lane, passed, count);
  if (count || !flush_some_entries(lane, &lane->narrow) || !flush_some_entries(lane, &lane->wide))
    return false;
  combiner_free(&lane->shorts);
  table_free(&lane->narrow.table);
  table_free(&lane->wide.table);
  for (uint32_t i = 0; i < lane->config.partitions; i++) {
    packer_flush(&lane->packers[i]);
    lane->out_of_memory |= packer_has_lost_any(&lane->packers[i]);
  }
  return true;
}
