#include "core/agg/shard.h"

#include "core/agg/digest.h"
#include "core/agg/wide.h"
#include "core/wire/record.h"
#include "core/wire/wide_record.h"

enum { WORDS_SEALED_A_STEP = 32768, WORDS_A_BATCH = 1024 };
enum { BYTES_READ_AHEAD = 1024 }; /* A block often lies in another core's cache. */

/* Records that have been read, by the form of their keys. */
struct records {
  size_t tiny_count, short_count, long_count;
  uint64_t tinies[TABLE_BATCH];
  struct short_key shorts[TABLE_BATCH];
  struct long_key longs[TABLE_BATCH];
  int64_t tiny_values[WORDS_A_BATCH], short_values[WORDS_A_BATCH], long_values[WORDS_A_BATCH];
};

void shard_init(struct shard *shard, const struct schema *schema, struct hash_seed seed,
                struct memory_budget *budget) {
  *shard = (struct shard){schema, .budget = budget, .most_memory = SIZE_MAX};
  for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
    table_init(&shard->tables[kind], seed, schema, kind);
}

void shard_empty(struct shard *shard) {
  for (size_t i = 0; i < TABLE_KINDS; i++)
    table_free(&shard->tables[i]);
  shard->sealing = (struct sealing){0};
}

const struct table *shard_table_at(const struct shard *shard, uint64_t *position) {
  for (size_t i = 0; i < TABLE_KINDS; *position -= shard->tables[i++].count)
    if (*position < shard->tables[i].count)
      return &shard->tables[i];
  return NULL;
}

/* For this many more keys in each table. In steps of a small part of itself, so that shards seldom
 * meet at the budget. */
static bool charge(struct shard *shard, const size_t keys[TABLE_KINDS], size_t key_bytes) {
  size_t size = key_bytes;
  for (size_t i = 0; i < TABLE_KINDS; i++)
    size += keys[i] ? table_memory_after(&shard->tables[i], keys[i], 0)
                    : table_memory(&shard->tables[i]);
  return size <= shard->most_memory &&
         memory_budget_raise(shard->budget, &shard->charged,
                             roundup(size, MAX(floor_power_of_two(size / 256), 1)));
}

static bool find(struct shard *shard, struct table *table, struct key_batch keys,
                 uint32_t *positions) {
  if (table->count + keys.count > TABLE_MAX_KEYS)
    fail(&shard->failure, ASK_ERROR_MEMORY,
         "a receiver's thread holds at most %u keys; use more threads or partitions",
         TABLE_MAX_KEYS);
  else if (!table_reserve(table, keys.count, key_batch_bytes(keys)))
    fail_no_memory(&shard->failure);
  if (shard->failure.status)
    return false;
  table_find(table, keys, positions);
  return true;
}

static void own_up(struct shard *shard, const struct table *table, uint32_t position,
                   uint64_t discarded) {
  if (discarded)
    shard->discarded += digest_term(table_fingerprint(table, position), (int64_t)discarded);
}

SPECIALISED void merge_wide(struct shard *shard, uint32_t position, const int64_t *words,
                            bool is_new) {
  struct table *table = &shard->tables[TABLE_WIDE];
  own_up(shard, table, position,
         wide_merge(table_words(table, position), words, table->schema, is_new, &table->arena));
}

static void merge_narrow_into_wide(struct shard *shard, uint32_t position, const int64_t *words) {
  const struct schema *schema = shard->tables[TABLE_WIDE].schema;
  int64_t wide[MAX_WIDE_SIZE];
  wide_from_narrow(wide, words, schema);
  merge_wide(shard, position, wide, false);
  own_up(shard, &shard->tables[TABLE_WIDE], position,
         digest_of_narrow(words, schema->words, digest_origin(schema)) -
             digest_of_wide(wide, schema));
}

/* Moves a total that would overflow to the wide table, and starts it again from these values. */
static void start_again(struct shard *shard, const struct table *table, uint32_t position,
                        const int64_t *values) {
  MARK("receiver: total outgrows int64");
  struct short_key short_key = table_short_key(table, position);
  struct long_key key = table_key(table, position);
  uint32_t in_wide;
  if (!find(shard, &shard->tables[TABLE_WIDE],
            (struct key_batch){&short_key, table_key_is_long(table, position) ? &key : NULL,
                               .count = 1},
            &in_wide))
    return;
  merge_narrow_into_wide(shard, in_wide, table_words(table, position));
  memcpy(table_words(table, position), values, shard->schema->words * sizeof *values);
}

static void add_one_word(struct shard *shard, const struct table *table, const uint32_t *positions,
                         const int64_t *values, size_t count) {
  int64_t *totals = table_words(table, 0);
  size_t stride = table->entry_size / sizeof *totals;
  for (size_t i = 0; i < count; i++)
    if (!op_apply(ASK_OP_SUM, &totals[positions[i] * stride], values[i]))
      start_again(shard, table, positions[i], &values[i]);
}

SPECIALISED void merge_narrow(struct shard *shard, const struct table *table, uint32_t position,
                              const int64_t *values, size_t words, uint64_t origin) {
  int64_t merged[MAX_WORDS], *totals = table_words(table, position);
  for (size_t word = 0; word < words; word++) {
    merged[word] = totals[word];
    if (!op_apply(shard->schema->ops[word], &merged[word], values[word])) {
      start_again(shard, table, position, values);
      return;
    }
  }
  own_up(shard, table, position,
         digest_of_narrow(totals, words, origin) + digest_of_narrow(values, words, origin) -
             digest_of_narrow(merged, words, origin));
  memcpy(totals, merged, words * sizeof *merged);
}

/* A new key takes its first values as they are, which discards nothing. */
static void merge_batch(struct shard *shard, struct table *table, struct key_batch keys,
                        const int64_t *values) {
  const struct schema *schema = table->schema;
  uint32_t positions[TABLE_BATCH], first_new = table->count;
  if (!keys.count || !find(shard, table, keys, positions))
    return;
  if (!table->is_wide && schema->words == 1 && schema_only_adds(schema)) {
    add_one_word(shard, table, positions, values, keys.count);
    return;
  }
  size_t size = schema_size(schema, table->is_wide);
  uint64_t origin = digest_origin(schema);
  bool has_values[TABLE_BATCH] = {false};
  for (size_t i = 0; i < keys.count; i++, values += size) {
    bool is_first = positions[i] >= first_new && !has_values[positions[i] - first_new];
    if (is_first)
      has_values[positions[i] - first_new] = true;
    if (table->is_wide && is_first)
      merge_wide(shard, positions[i], values, true);
    else if (table->is_wide)
      merge_wide(shard, positions[i], values, false);
    else if (is_first)
      memcpy(table_words(table, positions[i]), values, size * sizeof *values);
    else if (size == 1)
      merge_narrow(shard, table, positions[i], values, 1, origin);
    else
      merge_narrow(shard, table, positions[i], values, size, origin);
  }
}

/* Returns where it stopped, or NULL at a malformed record. `wide` is NULL for narrow records. */
SPECIALISED const uint8_t *read_records(struct records *records, const uint8_t *in,
                                        const uint8_t *end, size_t size,
                                        const struct schema *wide) {
  size_t tinies = 0, shorts = 0, longs = 0;
  for (size_t left = MIN(TABLE_BATCH, WORDS_A_BATCH / MAX(size, 1)); left && in < end; left--) {
    __builtin_prefetch(in + BYTES_READ_AHEAD);
    struct long_key key;
    int64_t *values = records->short_values + shorts * size;
    if (!(in = wide ? wide_record_read(in, end, &key, wide, values)
                    : record_read(in, end, &key, values, size)))
      break;
    struct short_key short_key;
    if (UNLIKELY(!record_short_key(&short_key, key))) {
      memcpy(records->long_values + longs * size, values, size * sizeof *values);
      records->longs[longs++] = key;
      continue;
    }
    /* It is written as both, since text has tiny and short keys in any order. */
    bool is_tiny = !wide && tiny_key_from(&records->tinies[tinies], short_key);
    for (size_t i = 0; !wide && i < size; i++)
      records->tiny_values[tinies * size + i] = values[i];
    records->shorts[shorts] = short_key;
    tinies += is_tiny;
    shorts += !is_tiny;
  }
  records->tiny_count = tinies;
  records->short_count = shorts;
  records->long_count = longs;
  return in;
}

static enum merge_result merge_some(struct shard *shard, const struct block *block) {
  enum table_kind kind = block->is_wide ? TABLE_WIDE : TABLE_NARROW;
  const struct schema *schema = shard->schema;
  size_t size = schema_size(schema, block->is_wide);
  const uint8_t *in = block->bytes + shard->bytes_merged, *end = block->bytes + block->size;
  for (; in < end && !shard->failure.status; shard->bytes_merged = (size_t)(in - block->bytes)) {
    struct records records;
    in = block->is_wide ? read_records(&records, in, end, size, schema)
         : size == 1    ? read_records(&records, in, end, 1, NULL)
                        : read_records(&records, in, end, size, NULL);
    if (!in || (!block->is_wide && schema_has_sketches(schema))) {
      fail(&shard->failure, ASK_ERROR_CORRUPT, "a sender's block has a malformed record");
      break;
    }
    struct key_batch tinies = {.tinies = records.tinies, .count = records.tiny_count},
                     shorts = {records.shorts, .count = records.short_count},
                     longs = {NULL, records.longs, .count = records.long_count};
    size_t keys[TABLE_KINDS] = {[TABLE_TINY] = tinies.count};
    keys[kind] = shorts.count + longs.count;
    if (!charge(shard, keys, key_batch_bytes(longs)))
      return MERGE_LACKS_ROOM;
    for (size_t i = 0; i < TABLE_KINDS; i++) {
      struct table *table = &shard->tables[i];
      if (!keys[i] || !table_is_crowded(table, keys[i]))
        continue;
      MARK_IF(table->count && shard->bytes_merged, "receiver: a table grows within a block");
      if (!table_grow(table, keys[i]))
        fail_no_memory(&shard->failure);
      return MERGE_GOES_ON;
    }
    merge_batch(shard, &shard->tables[TABLE_TINY], tinies, records.tiny_values);
    merge_batch(shard, &shard->tables[kind], shorts, records.short_values);
    merge_batch(shard, &shard->tables[kind], longs, records.long_values);
  }
  return MERGE_DONE;
}

enum merge_result shard_merge(struct shard *shard, const struct block *block) {
  enum merge_result result = merge_some(shard, block);
  if (shard->tables[TABLE_WIDE].arena.out_of_memory)
    fail_no_memory(&shard->failure);
  if (result != MERGE_DONE && !shard->failure.status)
    return result;
  shard->bytes_merged = 0;
  return MERGE_DONE;
}

/* A key that is also in the wide table leaves a blank in the other. */
static void join_tables(struct shard *shard, uint32_t end) {
  const struct table *wide = &shard->tables[TABLE_WIDE];
  for (uint32_t *at = &shard->sealing.joined; *at < end; ++*at) {
    for (const struct table *table = shard->tables; table < wide; table++) {
      uint32_t twin;
      if (!table_look_up(table, table_key(wide, *at), &twin))
        continue;
      merge_narrow_into_wide(shard, *at, table_words(table, twin));
      memset(table_entry(table, twin), 0, table->key_size);
    }
  }
  if (wide->arena.out_of_memory)
    fail_no_memory(&shard->failure);
}

/* Also closes the gaps that those blanks leave. */
SPECIALISED void seal_narrow(struct shard *shard, const struct table table, uint32_t first,
                             size_t count, const uint64_t *fingerprints, size_t words) {
  uint64_t digest = 0, origin = digest_origin(table.schema);
  uint32_t kept = shard->sealing.kept;
  for (uint32_t i = first; i < first + count; i++) {
    const uint8_t *entry = table_entry(&table, i);
    if (UNLIKELY(!(load64(entry) | load64(entry + table.key_size - 8))))
      continue;
    digest += digest_of_tuple(fingerprints[i - first], table_words(&table, i), words, origin);
    if (UNLIKELY(kept++ != i))
      memcpy(table_entry(&table, kept - 1), entry, table.entry_size);
  }
  shard->digest += digest;
  shard->sealing.kept = kept;
}

static void check_totals(struct shard *shard, const struct table *table, uint32_t position,
                         const struct total_check *check) {
  const struct schema *schema = shard->schema;
  for (size_t i = 0, at = 0; i < schema->words; at += wide_word_size(schema->ops[i++])) {
    struct value total = word_as_value(table_words(table, position) + at, schema->ops[i], true);
    if (!check->terms[i] || check->accepts(total, check->terms[i]))
      continue;
    MARK("receiver: total does not fit");
    struct long_key key = table_key(table, position);
    struct misfit *misfit = &shard->misfit;
    *misfit = (struct misfit){i, !value_form(total), .key_size = MIN(key.size, sizeof misfit->key)};
    memcpy(misfit->key, key.bytes, misfit->key_size);
    fail(&shard->failure, ASK_ERROR_OVERFLOW, "a total does not fit its type");
    return;
  }
}

static void seal_batch(struct shard *shard, const struct table *table,
                       const struct total_check *check) {
  uint32_t first = shard->sealing.checked, count = MIN(table->count - first, TABLE_BATCH);
  uint64_t fingerprints[TABLE_BATCH];
  table_fingerprints(table, first, count, fingerprints);
  shard->sealing.checked += count;
  if (!table->is_wide && shard->schema->words == 1)
    seal_narrow(shard, *table, first, count, fingerprints, 1);
  else if (!table->is_wide)
    seal_narrow(shard, *table, first, count, fingerprints, shard->schema->words);
  for (uint32_t i = 0; table->is_wide && i < count && !shard->failure.status; i++) {
    shard->digest += digest_term(
        fingerprints[i], (int64_t)digest_of_wide(table_words(table, first + i), shard->schema));
    if (check->accepts)
      check_totals(shard, table, first + i, check);
  }
}

bool shard_seal(struct shard *shard, const struct total_check *check) {
  struct sealing *done = &shard->sealing;
  uint32_t step = WORDS_SEALED_A_STEP / shard->schema->words;
  uint32_t wide_keys = shard->tables[TABLE_WIDE].count;
  if (shard_keys(shard) > wide_keys && done->joined < wide_keys) {
    join_tables(shard, MIN(done->joined + step / 8, wide_keys));
    return shard->failure.status;
  }
  for (size_t i = 0; i < TABLE_KINDS; i++)
    table_free_index(&shard->tables[i]);
  for (uint32_t keys = 0; done->kind < TABLE_KINDS && !shard->failure.status; keys += TABLE_BATCH) {
    struct table *table = &shard->tables[done->kind];
    if (keys >= step + TABLE_KINDS * TABLE_BATCH)
      return false;
    seal_batch(shard, table, check);
    if (done->checked < table->count)
      continue;
    table->count = table->is_wide ? table->count : done->kept;
    *done = (struct sealing){done->joined, .kind = done->kind + 1};
  }
  return true;
}
