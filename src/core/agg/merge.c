#include "core/agg/merge.h"

#include "core/agg/op.h"
#include "core/base/text.h"
#include "core/wire/slot_key.h"

#include <inttypes.h>

void merge_init(struct merge *merge, ask_op op, struct hash_seed seed, uint64_t memory_limit,
                struct failure *failure) {
  *merge = (struct merge){.op = op, .memory_limit = memory_limit, .failure = failure};
  table_init(&merge->table, seed, op_identity(op));
}

void merge_free(struct merge *merge) {
  table_free(&merge->table);
  pages_free(&merge->carries);
}

static size_t carries_memory(const struct merge *merge) {
  return merge->carries.size ? merge->table.count * sizeof(int64_t) : 0;
}

size_t merge_memory(const struct merge *merge) {
  return table_memory(&merge->table) + carries_memory(merge);
}

static bool make_room(struct merge *merge, size_t keys, size_t key_bytes) {
  struct table *table = &merge->table;
  if (table_memory_after(table, keys, key_bytes) + carries_memory(merge) > merge->memory_limit)
    fail(merge->failure, ASK_ERROR_MEMORY,
         "the receiver reached its memory limit of %" PRIu64 " bytes with %" PRIu32 " keys",
         merge->memory_limit, table->count);
  else if (table->count + keys > TABLE_MAX_KEYS)
    fail(merge->failure, ASK_ERROR_MEMORY,
         "a receiver holds at most %" PRIu32 " keys; use more partitions", TABLE_MAX_KEYS);
  else if (!merge->failure->status && !table_reserve(table, keys, key_bytes))
    fail_no_memory(merge->failure);
  return !merge->failure->status;
}

/* The total wraps and the carry is kept, since later values may bring the sum back into range. */
static void add_with_carry(struct merge *merge, uint32_t position, int64_t value) {
  if (!pages_reserve(&merge->carries, ((size_t)position + 1) * sizeof(int64_t))) {
    fail_no_memory(merge->failure);
    return;
  }
  int64_t *total = &table_entry(&merge->table, position)->value;
  MARK("receiver: total wraps");
  *total = (int64_t)((uint64_t)*total + (uint64_t)value);
  ((int64_t *)merge->carries.at)[position] += value < 0 ? -1 : 1;
}

static inline void apply(struct merge *merge, ask_op op, uint32_t position, int64_t value) {
  if (!op_apply(op, &table_entry(&merge->table, position)->value, value))
    add_with_carry(merge, position, value);
}

static void flush_shorts(struct merge *merge) {
  size_t count = merge->short_count;
  merge->short_count = 0;
  if (!count || !make_room(merge, count, 0))
    return;
  uint32_t positions[TABLE_BATCH];
  table_find_short(&merge->table, merge->shorts, count, positions);
  for (size_t i = 0; i < count; i++)
    apply(merge, merge->op, positions[i], merge->shorts[i].value);
}

uint32_t merge_count_keys(struct merge *merge) {
  flush_shorts(merge);
  return merge->table.count;
}

void merge_release_keys(struct merge *merge) {
  size_t count = merge->long_count, key_bytes = 0;
  merge->long_count = 0;
  for (size_t i = 0; i < count; i++)
    key_bytes += merge->long_keys[i].size;
  if (!count || !make_room(merge, count, key_bytes))
    return;
  uint32_t positions[TABLE_BATCH];
  table_find_long(&merge->table, merge->long_keys, count, positions);
  for (size_t i = 0; i < count; i++)
    apply(merge, merge->op, positions[i], merge->long_values[i]);
}

SPECIALISED struct short_tuple *decode(struct merge *merge, struct short_tuple *out,
                                       const uint8_t **groups, uint32_t bits, unsigned width,
                                       unsigned value_size) {
  const uint8_t *in = *groups;
  for (; bits; bits &= bits - 1, out++) {
    out->key = slot_key_decode(in, width);
    in += 4 * width;
    out->value = value_size == 4 ? (int32_t)load_be32(in) : (int64_t)load_be64(in);
    in += value_size;
    /* The table would take it for a reference to a long key. */
    if (width == 4 && UNLIKELY(short_key_mark(out->key) == KEY_MARK_LONG))
      fail(merge->failure, ASK_ERROR_CORRUPT, "a row holds a key that no sender can have packed");
  }
  *groups = in;
  return out;
}

const struct short_tuple *merge_groups(struct merge *merge, const struct geometry *geometry,
                                       uint32_t bitmap, const uint8_t *groups,
                                       unsigned value_size) {
  if (merge->short_count + ROW_SLOTS > TABLE_BATCH)
    flush_shorts(merge);
  struct short_tuple *first = merge->shorts + merge->short_count, *out = first;
  out = decode(merge, out, &groups, bitmap & geometry->heads[0], 1, value_size);
  out = decode(merge, out, &groups, bitmap & geometry->heads[1], 2, value_size);
  out = decode(merge, out, &groups, bitmap & geometry->heads[2], 4, value_size);
  merge->short_count = (size_t)(out - merge->shorts);
  return first;
}

void merge_record(struct merge *merge, struct long_key key, int64_t value) {
  struct short_key as_short;
  if (short_key_from(&as_short, key.bytes, key.size)) {
    if (merge->short_count == TABLE_BATCH)
      flush_shorts(merge);
    merge->shorts[merge->short_count++] = (struct short_tuple){as_short, value};
    return;
  }
  if (merge->long_count == TABLE_BATCH)
    merge_release_keys(merge);
  merge->long_keys[merge->long_count] = key;
  merge->long_values[merge->long_count++] = value;
}

static void check_carries(struct merge *merge) {
  const int64_t *carries = merge->carries.at;
  for (size_t i = 0; i < merge->carries.size / sizeof *carries; i++) {
    if (!carries[i])
      continue;
    MARK("receiver: total does not fit");
    struct long_key key = table_key(&merge->table, table_entry(&merge->table, i));
    fail(merge->failure, ASK_ERROR_OVERFLOW, "overflow: the total of key \"%s\" does not fit int64",
         text_show(key.bytes, key.size).text);
    return;
  }
}

static uint64_t digest_of(const struct table *table) {
  uint64_t digest = 0;
  for (size_t i = 0; i < table->count; i++) {
    const struct short_tuple *entry = table_entry(table, i);
    digest += digest_term(table_key_is_long(entry)
                              ? long_key_hash(table_key(table, entry), FINGERPRINT_SEED)
                              : short_key_hash(entry->key, FINGERPRINT_SEED),
                          entry->value);
  }
  return digest;
}

int merge_seal(struct merge *merge, uint64_t senders_digest) {
  flush_shorts(merge);
  table_free_index(&merge->table);
  if (merge->op == ASK_OP_SUM && digest_of(&merge->table) != senders_digest)
    fail(merge->failure, ASK_ERROR_CORRUPT,
         "the totals do not match the senders' digest: data was lost or changed on the way");
  MARK_IF(merge->failure->status == ASK_ERROR_CORRUPT, "receiver: digest differs");
  check_carries(merge);
  pages_free(&merge->carries);
  return merge->failure->status;
}
