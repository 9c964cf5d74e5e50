#include "core/agg/shard.h"

#include "core/agg/digest.h"
#include "core/base/text.h"
#include "core/wire/record.h"

#include <inttypes.h>

enum { KEYS_CHECKED_A_STEP = 32768, WORDS_A_BATCH = 1024 };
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
  *shard = (struct shard){.budget = budget};
  table_init(&shard->table, seed, schema);
}

void shard_free(struct shard *shard) {
  table_free(&shard->table);
  pages_free(&shard->carries);
}

/* In steps of a small part of itself, so that shards seldom meet at the budget. */
static bool charge(struct shard *shard, size_t keys, size_t key_bytes) {
  size_t size = table_memory_after(&shard->table, keys, key_bytes) + shard->carries.size;
  if (shard->table.count + keys > TABLE_MAX_KEYS)
    fail(&shard->failure, ASK_ERROR_MEMORY,
         "a receiver's thread holds at most %" PRIu32 " keys; use more threads or partitions",
         TABLE_MAX_KEYS);
  else if (!memory_budget_raise(shard->budget, &shard->charged,
                                roundup(size, MAX(floor_power_of_two(size / 256), 1))))
    fail(&shard->failure, ASK_ERROR_MEMORY, "%s", OVER_THE_LIMIT);
  return !shard->failure.status;
}

/* The total wraps and the carry is kept, since later values may bring the sum back into range. */
static void add_with_carry(struct shard *shard, uint32_t position, size_t word, int64_t value) {
  size_t at = (size_t)position * shard->table.schema->words + word;
  if (!pages_reserve(&shard->carries, (at + 1) * sizeof(int64_t))) {
    fail_no_memory(&shard->failure);
    return;
  }
  int64_t *total = &table_entry(&shard->table, position)->words[word];
  MARK("receiver: total wraps");
  *total = (int64_t)((uint64_t)*total + (uint64_t)value);
  ((int64_t *)shard->carries.at)[at] += value < 0 ? -1 : 1;
}

static void add_one_word(struct shard *shard, const uint32_t *positions, const int64_t *values,
                         size_t count) {
  struct short_tuple *entries = shard->table.entries.at;
  for (size_t i = 0; i < count; i++)
    if (!op_apply(ASK_OP_SUM, &entries[positions[i]].value, values[i]))
      add_with_carry(shard, positions[i], 0, values[i]);
}

/* A key's first value discards the identity, which shard_seal() takes back. */
SPECIALISED void merge_words(struct shard *shard, uint32_t position, const int64_t *values,
                             size_t words) {
  struct table_entry *entry = table_entry(&shard->table, position);
  uint64_t discarded = 0;
  for (size_t word = 0; word < words; word++) {
    ask_op op = shard->table.schema->ops[word];
    uint64_t both = (uint64_t)entry->words[word] + (uint64_t)values[word];
    if (!op_apply(op, &entry->words[word], values[word]))
      add_with_carry(shard, position, word, values[word]);
    discarded += digest_word_weight(word) *
                 (both - (uint64_t)entry->words[word] - (uint64_t)digest_neutral(op));
  }
  if (discarded)
    shard->discarded += digest_term(table_fingerprint(&shard->table, entry), (int64_t)discarded);
}

static void merge_batch(struct shard *shard, struct key_batch keys, const int64_t *values) {
  const struct schema *schema = shard->table.schema;
  size_t key_bytes = key_batch_bytes(keys);
  if (!keys.count || !charge(shard, keys.count, key_bytes))
    return;
  if (!table_reserve(&shard->table, keys.count, key_bytes)) {
    fail_no_memory(&shard->failure);
    return;
  }
  uint32_t positions[TABLE_BATCH];
  table_find(&shard->table, keys, positions);
  if (schema->words > 1)
    for (size_t i = 0; i < keys.count; i++)
      merge_words(shard, positions[i], values + i * schema->words, schema->words);
  else if (schema_only_adds(schema))
    add_one_word(shard, positions, values, keys.count);
  else
    for (size_t i = 0; i < keys.count; i++)
      merge_words(shard, positions[i], values + i, 1);
}

/* Returns where it stopped, or NULL at a record that is cut short. */
SPECIALISED const uint8_t *read_records(struct records *records, const uint8_t *in,
                                        const uint8_t *end, size_t words) {
  size_t shorts = 0, longs = 0, most = MIN(TABLE_BATCH, WORDS_A_BATCH / words);
  while (in < end && shorts + longs < most) {
    __builtin_prefetch(in + BYTES_READ_AHEAD);
    struct long_key key;
    int64_t *values = records->short_values + shorts * words;
    if (!(in = record_read(in, end, &key, values, words)))
      break;
    if (LIKELY(record_short_key(&records->shorts[shorts], key))) {
      shorts++;
    } else {
      memcpy(records->long_values + longs * words, values, words * sizeof *values);
      records->longs[longs++] = key;
    }
  }
  records->short_count = shorts;
  records->long_count = longs;
  return in;
}

bool shard_merge(struct shard *shard, const struct block *block) {
  size_t words = shard->table.schema->words;
  const uint8_t *in = block->bytes + shard->bytes_merged, *end = block->bytes + block->size;
  while (in < end && !shard->failure.status) {
    if (table_is_crowded(&shard->table, TABLE_BATCH)) {
      MARK_IF(shard->table.count && in > block->bytes, "receiver: a table grows within a block");
      if (charge(shard, TABLE_BATCH, 0) && !table_grow(&shard->table))
        fail_no_memory(&shard->failure);
      shard->bytes_merged = (size_t)(in - block->bytes);
      return shard->failure.status;
    }
    struct records records;
    in = words == 1 ? read_records(&records, in, end, 1) : read_records(&records, in, end, words);
    if (!in) {
      fail(&shard->failure, ASK_ERROR_CORRUPT, "a sender's block ends within a record");
      break;
    }
    merge_batch(shard, (struct key_batch){records.shorts, NULL, records.short_count},
                records.short_values);
    merge_batch(shard, (struct key_batch){NULL, records.longs, records.long_count},
                records.long_values);
  }
  shard->bytes_merged = 0;
  return true;
}

static void check_carries(struct shard *shard, size_t first, size_t end) {
  const int64_t *carries = shard->carries.at;
  size_t words = shard->table.schema->words;
  for (size_t i = first * words; i < MIN(end * words, shard->carries.size / sizeof *carries); i++) {
    if (!carries[i])
      continue;
    MARK("receiver: total does not fit");
    struct long_key key = table_key(&shard->table, table_entry(&shard->table, i / words));
    struct shown shown = text_show(key.bytes, key.size);
    if (words > 1)
      fail(&shard->failure, ASK_ERROR_OVERFLOW,
           "overflow: the total in column %zu of key \"%s\" does not fit int64", i % words,
           shown.text);
    fail(&shard->failure, ASK_ERROR_OVERFLOW,
         "overflow: the total of key \"%s\" does not fit int64", shown.text);
    return;
  }
}

SPECIALISED void digest_entries(struct shard *shard, size_t first, size_t end, size_t words) {
  const struct table *table = &shard->table;
  uint64_t digest = 0, weights = 0, identities = 0, origin = digest_origin(table->schema);
  for (size_t word = 0; word < words; word++)
    identities += digest_word_weight(word) * (uint64_t)op_identity(table->schema->ops[word]);
  for (size_t i = first; i < end; i++) {
    const struct table_entry *entry = table_entry(table, i);
    uint64_t fingerprint = table_fingerprint(table, entry);
    digest += digest_of_tuple(fingerprint, entry->words, words, origin);
    weights += digest_term(fingerprint, 1);
  }
  shard->digest += digest;
  shard->discarded -= weights * (identities - origin);
}

bool shard_seal(struct shard *shard) {
  struct table *table = &shard->table;
  size_t words = table->schema->words, first = shard->keys_checked;
  size_t end = MIN(first + KEYS_CHECKED_A_STEP / words, table->count);
  table_free_index(table);
  if (words == 1)
    digest_entries(shard, first, end, 1);
  else
    digest_entries(shard, first, end, words);
  check_carries(shard, first, end);
  shard->keys_checked = (uint32_t)end;
  if (end < table->count && !shard->failure.status)
    return false;
  pages_free(&shard->carries);
  return true;
}
