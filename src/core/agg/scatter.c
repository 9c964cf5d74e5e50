#include "core/agg/scatter.h"

#include "core/agg/digest.h"
#include "core/agg/parts.h"
#include "core/wire/record.h"
#include "core/wire/wide_record.h"

struct open_block {
  uint8_t *at, *end;
  uint64_t digest;
  uint32_t tuples;
  struct block *block;
};

void scatter_init(struct scatter *self, struct scatter_terms terms, struct block_queue *out) {
  *self = (struct scatter){terms, out, .origin = digest_origin(terms.schema)};
}

void scatter_free(struct scatter *self) {
  for (size_t i = 0; self->open && i < 2 * self->terms.shards; i++)
    free(self->open[i].block);
  free(self->open);
  self->open = NULL;
}

static void close_block(struct scatter *self, struct open_block *open) {
  struct block *block = open->block;
  if (!block)
    return;
  block->size = (uint32_t)(open->at - block->bytes);
  block->digest = open->digest;
  block->tuples = open->tuples;
  memset(open->at, 0, BLOCK_SLACK);
  block_queue_push(self->out, block);
  *open = (struct open_block){0};
}

static bool begin_block(struct scatter *self, struct open_block *open, size_t record_size) {
  close_block(self, open);
  size_t capacity = MAX(record_size, self->terms.block_size);
  struct block *block = block_new(BLOCK_RECORDS, capacity);
  self->out_of_memory |= !block;
  if (!block)
    return false;
  block->partition = self->terms.partition;
  block->shard = (uint32_t)(open - self->open) % self->terms.shards;
  block->is_wide = open - self->open >= self->terms.shards;
  block->is_bypass = self->is_bypass;
  *open = (struct open_block){block->bytes, block->bytes + capacity, .block = block};
  return true;
}

static bool prepare(struct scatter *self) {
  if (!self->open)
    self->open = calloc(2 * self->terms.shards, sizeof *self->open);
  self->out_of_memory |= !self->open;
  return self->open != NULL;
}

/* Another core may have merged this memory's last block, and each store would wait for it to let
 * go. On x86-64 the builtin asks only for a shared copy, unless the whole build is for newer CPUs.
 */
static inline void claim_line_after(const uint8_t *at) {
  enum { AHEAD = 512 };
#if defined(__x86_64__)
  __asm__("prefetchw %c1(%0)" : : "r"(at), "i"(AHEAD));
#else
  __builtin_prefetch(at + AHEAD, 1);
#endif
}

/* NULL without memory. The fingerprint's high half has picked the partition. */
SPECIALISED struct open_block *block_for(struct scatter *self, uint64_t fingerprint, bool is_wide,
                                         size_t bound) {
  uint32_t shard = (fingerprint & UINT32_MAX) * self->terms.shards >> 32;
  struct open_block *open = &self->open[shard + is_wide * self->terms.shards];
  return LIKELY((size_t)(open->end - open->at) > bound) || begin_block(self, open, bound) ? open
                                                                                          : NULL;
}

SPECIALISED void end_record(struct open_block *open, uint8_t *end, uint64_t digest) {
  open->digest += digest;
  open->tuples++;
  open->at = end;
  claim_line_after(end);
}

/* The key is a long_key or a short_key. */
SPECIALISED void add(struct scatter *self, const void *key, bool is_long, uint64_t fingerprint,
                     const int64_t *values, size_t words) {
  const struct long_key *long_key = key;
  const struct short_key *short_key = key;
  struct open_block *open =
      block_for(self, fingerprint, false,
                record_size_bound(is_long ? long_key->size : SHORT_KEY_SIZE, words));
  if (!open)
    return;
  uint64_t digest = digest_of_tuple(fingerprint, values, words, self->origin);
  end_record(open,
             is_long ? record_write_long(open->at, *long_key, values, words)
                     : record_write_short(open->at, *short_key, values, words),
             digest);
}

void scatter_add_tuples(struct scatter *self, const struct short_tuple *tuples, size_t count) {
  if (!count || !prepare(self))
    return;
  for (const struct short_tuple *tuple = tuples; tuple < tuples + count; tuple++)
    add(self, &tuple->key, false, short_key_hash(tuple->key, FINGERPRINT_SEED), &tuple->value, 1);
}

void scatter_add_short(struct scatter *self, struct short_key key, uint64_t fingerprint,
                       const int64_t *values) {
  if (prepare(self))
    add(self, &key, false, fingerprint, values, self->terms.schema->words);
}

void scatter_add_long(struct scatter *self, struct long_key key, uint64_t fingerprint,
                      const int64_t *values) {
  if (prepare(self))
    add(self, &key, true, fingerprint, values, self->terms.schema->words);
}

void scatter_add_longs(struct scatter *self, const struct long_key *keys,
                       const uint64_t *fingerprints, const int64_t *values, size_t count) {
  size_t words = self->terms.schema->words;
  if (!count || !prepare(self))
    return;
  for (size_t i = 0; words == 1 && i < count; i++)
    add(self, &keys[i], true, fingerprints[i], values + i, 1);
  for (size_t i = 0; words > 1 && i < count; i++)
    add(self, &keys[i], true, fingerprints[i], values + i * words, words);
}

void scatter_add_wide(struct scatter *self, struct long_key key, uint64_t fingerprint,
                      const int64_t *words) {
  const struct schema *schema = self->terms.schema;
  size_t bound = wide_record_size_bound(key.size, schema, words);
  struct open_block *open = prepare(self) ? block_for(self, fingerprint, true, bound) : NULL;
  if (open)
    end_record(open, wide_record_write(open->at, key, schema, words),
               digest_term(fingerprint, (int64_t)digest_of_wide(words, schema)));
}

void scatter_add_row_tuples(struct scatter *self, const struct short_tuple *tuples, size_t count) {
  if (!schema_has_parts(self->terms.schema)) {
    scatter_add_tuples(self, tuples, count);
    return;
  }
  for (size_t i = 0; i < count; i++) {
    struct short_key key;
    int64_t words[2 * MOST_PARTS];
    if (part_widen(&tuples[i], self->terms.schema, &key, words))
      scatter_add_wide(self, short_key_bytes(&key), short_key_hash(key, FINGERPRINT_SEED), words);
  }
}

void scatter_add_entry(struct scatter *self, const struct table *table, size_t position,
                       uint64_t fingerprint) {
  const int64_t *words = table_words(table, position);
  if (table->is_wide)
    scatter_add_wide(self, table_key(table, position), fingerprint, words);
  else if (table_key_is_long(table, position))
    scatter_add_long(self, table_key(table, position), fingerprint, words);
  else
    scatter_add_short(self, table_short_key(table, position), fingerprint, words);
}

void scatter_flush(struct scatter *self) {
  for (size_t i = 0; self->open && i < 2 * self->terms.shards; i++)
    close_block(self, &self->open[i]);
}
