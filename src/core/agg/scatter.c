#include "core/agg/scatter.h"

#include "core/agg/digest.h"
#include "core/wire/record.h"

struct open_block {
  uint8_t *at;
  size_t room;
  uint64_t digest, tuples;
  struct block *block;
};

void scatter_init(struct scatter *self, struct scatter_terms terms, struct block_queue *out) {
  *self = (struct scatter){terms, out, .origin = digest_origin(terms.schema)};
}

void scatter_free(struct scatter *self) {
  for (size_t i = 0; self->open && i < self->terms.shards; i++)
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
  block->tuples = (uint32_t)open->tuples;
  memset(open->at, 0, BLOCK_SLACK);
  block_queue_push(self->out, block);
  *open = (struct open_block){0};
}

static bool begin_block(struct scatter *self, uint32_t shard, size_t record_size) {
  struct open_block *open = &self->open[shard];
  close_block(self, open);
  size_t capacity = MAX(record_size, self->terms.block_size);
  struct block *block = block_new(BLOCK_RECORDS, capacity);
  self->out_of_memory |= !block;
  if (!block)
    return false;
  block->partition = self->terms.partition;
  block->shard = shard;
  block->is_bypass = self->is_bypass;
  *open = (struct open_block){block->bytes, capacity, .block = block};
  return true;
}

static bool prepare(struct scatter *self) {
  if (!self->open)
    self->open = calloc(self->terms.shards, sizeof *self->open);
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

/* One of the two keys is set. The fingerprint's high half has picked the partition. */
SPECIALISED void add(struct scatter *self, const struct short_key *short_key,
                     const struct long_key *long_key, uint64_t fingerprint, const int64_t *values,
                     size_t words) {
  uint32_t shard = (fingerprint & UINT32_MAX) * self->terms.shards >> 32;
  struct open_block *open = &self->open[shard];
  size_t bound = record_size_bound(long_key ? long_key->size : SHORT_KEY_SIZE, words);
  if (UNLIKELY(open->room < bound) && !begin_block(self, shard, bound))
    return;
  open->digest += digest_of_tuple(fingerprint, values, words, self->origin);
  open->tuples++;
  uint8_t *start = open->at, *end = long_key ? record_write_long(start, *long_key, values, words)
                                             : record_write_short(start, *short_key, values, words);
  open->room -= (size_t)(end - start);
  open->at = end;
  claim_line_after(end);
}

void scatter_add_tuples(struct scatter *self, const struct short_tuple *tuples, size_t count) {
  if (!count || !prepare(self))
    return;
  for (const struct short_tuple *tuple = tuples; tuple < tuples + count; tuple++)
    add(self, &tuple->key, NULL, short_key_hash(tuple->key, FINGERPRINT_SEED), &tuple->value, 1);
}

void scatter_add_short(struct scatter *self, struct short_key key, uint64_t fingerprint,
                       const int64_t *values) {
  if (prepare(self))
    add(self, &key, NULL, fingerprint, values, self->terms.schema->words);
}

void scatter_add_long(struct scatter *self, struct long_key key, uint64_t fingerprint,
                      const int64_t *values) {
  if (prepare(self))
    add(self, NULL, &key, fingerprint, values, self->terms.schema->words);
}

void scatter_flush(struct scatter *self) {
  for (size_t i = 0; self->open && i < self->terms.shards; i++)
    close_block(self, &self->open[i]);
}
