#include "core/agg/spill.h"

#include "core/wire/record.h"
#include "core/wire/wide_record.h"

enum { BUCKETS = 64, MOST_LEVELS = 6, KEYS_A_STEP = 8192 };

/* Where a block lies on disk. With no tuples, there is none. */
struct extent {
  uint64_t offset, checksum;
  uint64_t first; /* Of a result: the position of its first key. */
  uint32_t size : 31, is_wide : 1, tuples;
};
/* Each block ends in the extent of the one before, so a bucket takes no memory. */
_Static_assert(sizeof(struct extent) <= BLOCK_SLACK, "an extent must fit behind a block");

struct bucket {
  struct extent last;
  unsigned level; /* How often its keys have been split. */
};

struct spill {
  struct shard *shard;
  struct disk *disk;
  size_t charged;
  struct block_queue blocks;
  uint64_t keys_written; /* Of those in the shard. */

  struct scatter evicted;
  struct extent filling[BUCKETS];
  bool is_evicting, has_evicted;

  struct bucket in_hand, waiting[BUCKETS * MOST_LEVELS];
  size_t waiting_count;
  struct block *block_in_hand;

  struct scatter result;
  struct pages extents;
  size_t extent_count;
  uint64_t keys;
};

struct spill *spill_new(struct shard *shard, struct disk *disk, size_t memory) {
  struct spill *self = calloc(1, sizeof *self);
  if (!self)
    return NULL;
  self->shard = shard;
  self->disk = disk;
  uint32_t block_size = (uint32_t)MAX(MIN(memory / 16 / BUCKETS, 32 * KIB), KIB);
  size_t own = MIN(2 * (size_t)BUCKETS * block_size, memory / 4);
  memory_budget_raise(shard->budget, &self->charged, own);
  shard->most_memory = memory - own;
  const struct schema *schema = shard->schema;
  scatter_init(&self->evicted, (struct scatter_terms){schema, 0, BUCKETS, block_size},
               &self->blocks);
  scatter_init(&self->result, (struct scatter_terms){schema, 0, 1, 32 * KIB}, &self->blocks);
  return self;
}

void spill_free(struct spill *self) {
  if (!self)
    return;
  scatter_free(&self->evicted);
  scatter_free(&self->result);
  block_queue_free(&self->blocks);
  free(self->block_in_hand);
  pages_free(&self->extents);
  free(self);
}

static uint64_t checksum_of(const struct block *block) {
  return long_key_hash((struct long_key){block->bytes, block->size + sizeof(struct extent)},
                       FINGERPRINT_SEED);
}

static struct extent write_block(struct spill *self, struct block *block, struct extent previous) {
  memcpy(block->bytes + block->size, &previous, sizeof previous);
  struct extent extent = {0,           checksum_of(block), self->keys,
                          block->size, block->is_wide,     block->tuples};
  self->disk->append(self->disk, block->bytes, block->size + sizeof previous, &extent.offset,
                     &self->shard->failure);
  return extent;
}

/* Moves `*extent` on to the block before. */
static struct block *read_block(struct disk *disk, struct extent *extent, struct failure *failure) {
  struct block *block = block_new(BLOCK_RECORDS, extent->size);
  if (!block) {
    fail_no_memory(failure);
    return NULL;
  }
  block->size = extent->size;
  block->is_wide = extent->is_wide;
  if (!disk->read(disk, block->bytes, block->size + sizeof *extent, extent->offset, failure) &&
      checksum_of(block) != extent->checksum)
    fail(failure, ASK_ERROR_CORRUPT, "what was spilled has changed on the disk");
  if (failure->status) {
    free(block);
    return NULL;
  }
  memcpy(extent, block->bytes + block->size, sizeof *extent);
  return block;
}

static void write_blocks(struct spill *self, const struct scatter *from) {
  struct failure *failure = &self->shard->failure;
  if (from->out_of_memory)
    fail_no_memory(failure);
  for (struct block *block; !failure->status && (block = block_queue_pop(&self->blocks));) {
    if (from == &self->evicted) {
      self->filling[block->shard] = write_block(self, block, self->filling[block->shard]);
    } else if (pages_reserve(&self->extents, (self->extent_count + 1) * sizeof(struct extent))) {
      ((struct extent *)self->extents.at)[self->extent_count++] =
          write_block(self, block, (struct extent){0});
      self->keys += block->tuples;
    } else {
      fail_no_memory(failure);
    }
    free(block);
  }
}

/* Writes some of the shard's totals. Returns true once it is empty. */
static bool write_some(struct spill *self, struct scatter *into) {
  struct shard *shard = self->shard;
  /* Keys that share a bucket must part at the next level. */
  struct hash_seed seed = shard->tables->seed;
  seed.low += (self->in_hand.level + 1) * 0x9E3779B97F4A7C15;
  uint64_t at = self->keys_written;
  const struct table *table = shard_table_at(shard, &at);
  for (uint64_t end = table ? MIN(at + KEYS_A_STEP, table->count) : 0;
       at < end && self->blocks.bytes < 128 * KIB; at++, self->keys_written++)
    scatter_add_entry(into, table, at, table_hash(table, at, seed));
  write_blocks(self, into);
  if (table)
    return false;
  shard_empty(shard);
  self->keys_written = 0;
  return true;
}

enum merge_result spill_merge(struct spill *self, const struct block *block) {
  if (self->is_evicting) {
    self->is_evicting = !write_some(self, &self->evicted);
    return self->shard->failure.status ? MERGE_DONE : MERGE_GOES_ON;
  }
  enum merge_result result = shard_merge(self->shard, block);
  if (result != MERGE_LACKS_ROOM || !shard_keys(self->shard) || self->in_hand.level == MOST_LEVELS)
    return result;
  MARK("receiver: spills");
  self->is_evicting = self->has_evicted = true;
  return MERGE_GOES_ON;
}

static void close_buckets(struct spill *self) {
  scatter_flush(&self->evicted);
  write_blocks(self, &self->evicted);
  for (size_t i = 0; i < BUCKETS; i++)
    self->waiting[self->waiting_count++] =
        (struct bucket){self->filling[i], self->in_hand.level + 1};
  memset(self->filling, 0, sizeof self->filling);
  self->has_evicted = false;
}

static void merge_block_in_hand(struct spill *self) {
  enum merge_result result = spill_merge(self, self->block_in_hand);
  if (result == MERGE_LACKS_ROOM)
    fail(&self->shard->failure, ASK_ERROR_MEMORY, "%s", OVER_THE_LIMIT);
  if (result == MERGE_DONE) {
    free(self->block_in_hand);
    self->block_in_hand = NULL;
  }
}

bool spill_seal(struct spill *self, const struct total_check *check) {
  struct shard *shard = self->shard;
  if (self->block_in_hand) {
    merge_block_in_hand(self);
  } else if (self->in_hand.last.tuples) {
    self->block_in_hand = read_block(self->disk, &self->in_hand.last, &shard->failure);
  } else if (self->has_evicted) {
    if (write_some(self, &self->evicted))
      close_buckets(self);
  } else if (!self->in_hand.level && !self->waiting_count) {
    return shard_seal(shard, check);
  } else if (shard_keys(shard)) {
    if (shard_seal(shard, check))
      write_some(self, &self->result);
  } else if (self->waiting_count) {
    self->in_hand = self->waiting[--self->waiting_count];
  } else {
    scatter_flush(&self->result);
    write_blocks(self, &self->result);
    return true;
  }
  return shard->failure.status;
}

uint64_t spill_keys(const struct spill *self) {
  return self->keys;
}

void loaded_block_free(struct loaded_block *loaded) {
  free(loaded->block);
  table_free(&loaded->table);
  loaded->block = NULL;
  loaded->extent = NULL;
}

static bool load(const struct spill *self, const struct extent *extent,
                 struct loaded_block *loaded) {
  loaded_block_free(loaded);
  struct extent chain = *extent;
  if (!(loaded->block = read_block(self->disk, &chain, &loaded->failure)))
    return false;
  const struct schema *schema = self->result.terms.schema;
  struct table *table = &loaded->table;
  table_init(table, FINGERPRINT_SEED, schema, extent->is_wide ? TABLE_WIDE : TABLE_NARROW);
  const uint8_t *in = loaded->block->bytes, *end = in + extent->size;
  while (in && in < end) {
    struct long_key key;
    int64_t words[MAX_WIDE_SIZE];
    in = table->is_wide ? wide_record_read(in, end, &key, schema, words)
                        : record_read(in, end, &key, words, schema->words);
    if (in && !table_append(table, key, words))
      return !fail_no_memory(&loaded->failure);
  }
  loaded->extent = extent;
  return true;
}

const struct table *spill_table_at(const struct spill *self, uint64_t *position,
                                   struct loaded_block *loaded) {
  const struct extent *extent = self->extents.at;
  for (size_t count = self->extent_count; count > 1; count -= count / 2)
    extent += extent[count / 2].first <= *position ? count / 2 : 0;
  *position -= extent->first;
  return extent == loaded->extent || load(self, extent, loaded) ? &loaded->table : NULL;
}
