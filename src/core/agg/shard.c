#include "core/agg/shard.h"

#include "core/agg/digest.h"
#include "core/agg/wide.h"
#include "core/wire/record.h"
#include "core/wire/wide_record.h"

enum { WORDS_SEALED_A_STEP = 32768, WORDS_A_BATCH = 1024 };
enum { BYTES_READ_AHEAD = 1024 }; /* A block often lies in another core's cache. */

/* Records that have been read, with the short keys apart from the long. */
struct records {
  size_t short_count, long_count;
  struct short_key shorts[TABLE_BATCH];
  struct long_key longs[TABLE_BATCH];
  int64_t short_values[WORDS_A_BATCH], long_values[WORDS_A_BATCH];
};

void shard_init(struct shard *shard, const struct schema *schema, struct hash_seed seed,
                struct memory_budget *budget) {
  *shard = (struct shard){.budget = budget, .most_memory = SIZE_MAX};
  table_init(&shard->narrow, seed, schema, false);
  table_init(&shard->wide, seed, schema, true);
}

void shard_empty(struct shard *shard) {
  table_free(&shard->narrow);
  table_free(&shard->wide);
  shard->sealing = (struct sealing){0};
}

const struct table *shard_table_at(const struct shard *shard, uint64_t *position) {
  if (*position < shard->narrow.count)
    return &shard->narrow;
  *position -= shard->narrow.count;
  return *position < shard->wide.count ? &shard->wide : NULL;
}

/* In steps of a small part of itself, so that shards seldom meet at the budget. */
static bool charge(struct shard *shard, const struct table *table, size_t keys, size_t key_bytes) {
  size_t size = table_memory_after(table, keys, key_bytes) +
                table_memory(table->is_wide ? &shard->narrow : &shard->wide);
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

static void own_up(struct shard *shard, const struct table *table, const struct table_entry *entry,
                   uint64_t discarded) {
  if (discarded)
    shard->discarded += digest_term(table_fingerprint(table, entry), (int64_t)discarded);
}

SPECIALISED void merge_wide(struct shard *shard, struct table_entry *entry, const int64_t *words,
                            bool is_new) {
  struct table *table = &shard->wide;
  own_up(shard, table, entry,
         wide_merge(entry->words, words, table->schema, is_new, &table->arena));
}

static void merge_narrow_into_wide(struct shard *shard, struct table_entry *entry,
                                   const int64_t *words) {
  const struct schema *schema = shard->wide.schema;
  int64_t wide[MAX_WIDE_SIZE];
  wide_from_narrow(wide, words, schema);
  own_up(shard, &shard->wide, entry,
         digest_of_narrow(words, schema->words, digest_origin(schema)) -
             digest_of_wide(wide, schema));
  merge_wide(shard, entry, wide, false);
}

/* Moves a total that would overflow to the wide table, and starts it again from these values. */
static void start_again(struct shard *shard, struct table_entry *entry, const int64_t *values) {
  MARK("receiver: total outgrows int64");
  struct long_key key = table_key(&shard->narrow, entry);
  uint32_t position;
  if (!find(shard, &shard->wide,
            (struct key_batch){&entry->key, table_key_is_long(entry) ? &key : NULL, 1}, &position))
    return;
  merge_narrow_into_wide(shard, table_entry(&shard->wide, position), entry->words);
  memcpy(entry->words, values, shard->narrow.schema->words * sizeof *values);
}

static void add_one_word(struct shard *shard, const uint32_t *positions, const int64_t *values,
                         size_t count) {
  struct short_tuple *entries = shard->narrow.entries.at;
  for (size_t i = 0; i < count; i++)
    if (!op_apply(ASK_OP_SUM, &entries[positions[i]].value, values[i]))
      start_again(shard, table_entry(&shard->narrow, positions[i]), &values[i]);
}

SPECIALISED void merge_narrow(struct shard *shard, struct table_entry *entry, const int64_t *values,
                              size_t words, uint64_t origin) {
  int64_t merged[MAX_WORDS];
  for (size_t word = 0; word < words; word++) {
    merged[word] = entry->words[word];
    if (!op_apply(shard->narrow.schema->ops[word], &merged[word], values[word])) {
      start_again(shard, entry, values);
      return;
    }
  }
  own_up(shard, &shard->narrow, entry,
         digest_of_narrow(entry->words, words, origin) + digest_of_narrow(values, words, origin) -
             digest_of_narrow(merged, words, origin));
  memcpy(entry->words, merged, words * sizeof *merged);
}

/* A new key takes its first values as they are, which discards nothing. */
static void merge_batch(struct shard *shard, struct table *table, struct key_batch keys,
                        const int64_t *values) {
  const struct schema *schema = table->schema;
  uint32_t positions[TABLE_BATCH], first_new = table->count;
  if (!keys.count || !find(shard, table, keys, positions))
    return;
  if (!table->is_wide && schema->words == 1 && schema_only_adds(schema)) {
    add_one_word(shard, positions, values, keys.count);
    return;
  }
  size_t size = schema_size(schema, table->is_wide);
  uint64_t origin = digest_origin(schema);
  bool has_values[TABLE_BATCH] = {false};
  for (size_t i = 0; i < keys.count; i++, values += size) {
    struct table_entry *entry = table_entry(table, positions[i]);
    bool is_first = positions[i] >= first_new && !has_values[positions[i] - first_new];
    if (is_first)
      has_values[positions[i] - first_new] = true;
    if (table->is_wide && is_first)
      merge_wide(shard, entry, values, true);
    else if (table->is_wide)
      merge_wide(shard, entry, values, false);
    else if (is_first)
      memcpy(entry->words, values, size * sizeof *values);
    else if (size == 1)
      merge_narrow(shard, entry, values, 1, origin);
    else
      merge_narrow(shard, entry, values, size, origin);
  }
}

/* Returns where it stopped, or NULL at a malformed record. `wide` is NULL for narrow records. */
SPECIALISED const uint8_t *read_records(struct records *records, const uint8_t *in,
                                        const uint8_t *end, size_t size,
                                        const struct schema *wide) {
  size_t shorts = 0, longs = 0, most = MIN(TABLE_BATCH, WORDS_A_BATCH / MAX(size, 1));
  while (in < end && shorts + longs < most) {
    __builtin_prefetch(in + BYTES_READ_AHEAD);
    struct long_key key;
    int64_t *values = records->short_values + shorts * size;
    if (!(in = wide ? wide_record_read(in, end, &key, wide, values)
                    : record_read(in, end, &key, values, size)))
      break;
    if (LIKELY(record_short_key(&records->shorts[shorts], key))) {
      shorts++;
    } else {
      memcpy(records->long_values + longs * size, values, size * sizeof *values);
      records->longs[longs++] = key;
    }
  }
  records->short_count = shorts;
  records->long_count = longs;
  return in;
}

static enum merge_result merge_some(struct shard *shard, const struct block *block) {
  struct table *table = block->is_wide ? &shard->wide : &shard->narrow;
  size_t size = schema_size(table->schema, table->is_wide);
  const uint8_t *in = block->bytes + shard->bytes_merged, *end = block->bytes + block->size;
  for (; in < end && !shard->failure.status; shard->bytes_merged = (size_t)(in - block->bytes)) {
    if (table_is_crowded(table, TABLE_BATCH)) {
      MARK_IF(table->count && in > block->bytes, "receiver: a table grows within a block");
      if (!charge(shard, table, TABLE_BATCH, 0))
        return MERGE_LACKS_ROOM;
      if (!table_grow(table))
        fail_no_memory(&shard->failure);
      return MERGE_GOES_ON;
    }
    struct records records;
    in = table->is_wide ? read_records(&records, in, end, size, table->schema)
         : size == 1    ? read_records(&records, in, end, 1, NULL)
                        : read_records(&records, in, end, size, NULL);
    if (!in || (!table->is_wide && schema_has_sketches(table->schema))) {
      fail(&shard->failure, ASK_ERROR_CORRUPT, "a sender's block has a malformed record");
      break;
    }
    struct key_batch shorts = {records.shorts, NULL, records.short_count},
                     longs = {NULL, records.longs, records.long_count};
    if (!charge(shard, table, shorts.count + longs.count, key_batch_bytes(longs)))
      return MERGE_LACKS_ROOM;
    merge_batch(shard, table, shorts, records.short_values);
    merge_batch(shard, table, longs, records.long_values);
  }
  return MERGE_DONE;
}

enum merge_result shard_merge(struct shard *shard, const struct block *block) {
  enum merge_result result = merge_some(shard, block);
  if (shard->wide.arena.out_of_memory)
    fail_no_memory(&shard->failure);
  if (result != MERGE_DONE && !shard->failure.status)
    return result;
  shard->bytes_merged = 0;
  return MERGE_DONE;
}

/* A key that is in both tables leaves a blank in the narrow one. */
static void join_tables(struct shard *shard, uint32_t end) {
  for (uint32_t *at = &shard->sealing.wide_joined; *at < end; ++*at) {
    struct table_entry *entry = table_entry(&shard->wide, *at);
    struct table_entry *twin = table_twin(&shard->narrow, &shard->wide, entry);
    if (!twin)
      continue;
    merge_narrow_into_wide(shard, entry, twin->words);
    twin->key = (struct short_key){0};
  }
  if (shard->wide.arena.out_of_memory)
    fail_no_memory(&shard->failure);
}

/* Also closes the gaps that those blanks leave. */
SPECIALISED void seal_narrow(struct shard *shard, uint32_t end, size_t words) {
  const struct table table = shard->narrow;
  uint64_t digest = 0, origin = digest_origin(table.schema);
  uint32_t kept = shard->sealing.narrow_kept;
  for (uint32_t i = shard->sealing.narrow_checked; i < end; i++) {
    const struct table_entry *entry = table_entry(&table, i);
    if (UNLIKELY(short_key_blank(entry->key)))
      continue;
    digest += digest_of_tuple(table_fingerprint(&table, entry), entry->words, words, origin);
    if (UNLIKELY(kept++ != i))
      memcpy(table_entry(&table, kept - 1), entry, table.entry_size);
  }
  shard->digest += digest;
  shard->sealing.narrow_checked = end;
  shard->sealing.narrow_kept = kept;
}

static void check_totals(struct shard *shard, const struct table_entry *entry,
                         const struct total_check *check) {
  const struct schema *schema = shard->wide.schema;
  for (size_t i = 0, at = 0; i < schema->words; at += wide_word_size(schema->ops[i++])) {
    struct value total = word_as_value(entry->words + at, schema->ops[i], true);
    if (!check->terms[i] || check->accepts(total, check->terms[i]))
      continue;
    MARK("receiver: total does not fit");
    struct long_key key = table_key(&shard->wide, entry);
    struct misfit *misfit = &shard->misfit;
    *misfit = (struct misfit){i, !value_form(total), .key_size = MIN(key.size, sizeof misfit->key)};
    memcpy(misfit->key, key.bytes, misfit->key_size);
    fail(&shard->failure, ASK_ERROR_OVERFLOW, "a total does not fit its type");
    return;
  }
}

static void seal_wide(struct shard *shard, uint32_t end, const struct total_check *check) {
  const struct table *table = &shard->wide;
  for (uint32_t *at = &shard->sealing.wide_checked; *at < end && !shard->failure.status; ++*at) {
    const struct table_entry *entry = table_entry(table, *at);
    shard->digest += digest_term(table_fingerprint(table, entry),
                                 (int64_t)digest_of_wide(entry->words, table->schema));
    if (check->accepts)
      check_totals(shard, entry, check);
  }
}

bool shard_seal(struct shard *shard, const struct total_check *check) {
  struct sealing *done = &shard->sealing;
  struct table *narrow = &shard->narrow, *wide = &shard->wide;
  uint32_t words = narrow->schema->words, step = WORDS_SEALED_A_STEP / words;
  table_free_index(wide);
  if (narrow->count && done->wide_joined < wide->count) {
    join_tables(shard, MIN(done->wide_joined + step / 8, wide->count));
    return shard->failure.status;
  }
  table_free_index(narrow);
  uint32_t end = MIN(done->narrow_checked + step, narrow->count);
  if (words == 1)
    seal_narrow(shard, end, 1);
  else
    seal_narrow(shard, end, words);
  if (end < narrow->count)
    return false;
  narrow->count = done->narrow_checked = done->narrow_kept;
  seal_wide(shard, MIN(done->wide_checked + step / 2, wide->count), check);
  return done->wide_checked == wide->count || shard->failure.status;
}
