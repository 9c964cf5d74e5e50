#include "core/task/send/column_lane.h"

#include "core/agg/digest.h"
#include "core/columns/accumulate.h"
#include "core/columns/key_codec.h"
#include "core/columns/shortcut.h"

struct column_lane {
  struct lane *lane;
  const struct query *query;
  bool digests_input;
  struct shortcut shortcut;
  uint64_t shortcut_generation; /* Of the table that its places are in. */
  struct key_writer keys;
  struct accumulator accumulator;
  uint16_t misses[VECTOR_SIZE];
  struct pages loose; /* Words for each row, where they are not combined. */
  struct arena loose_bytes;
  struct vector key_vectors[];
};

struct column_lane *column_lane_new(struct lane *lane, const struct query *query,
                                    bool digests_input) {
  struct column_lane *self = calloc(1, sizeof *self + query->key_count * sizeof *self->key_vectors);
  if (!self)
    return NULL;
  self->lane = lane;
  self->query = self->accumulator.query = query;
  self->accumulator.schema = lane->config.schema;
  self->accumulator.has_avx2 = lane->config.loader != key_loader_find("portable");
  self->digests_input = digests_input;
  self->shortcut.places.workers = lane->config.workers;
  return self;
}

void column_lane_free(struct column_lane *self) {
  if (!self)
    return;
  shortcut_forget(&self->shortcut);
  pages_free(&self->keys.bytes);
  pages_free(&self->loose);
  arena_free(&self->loose_bytes);
  free(self);
}

struct slice {
  const struct inputs *inputs;
  struct selection rows;
  struct failure *failure;
};

static int write_keys(struct column_lane *self, struct slice slice, struct key_column *keys) {
  return keys_write(&self->keys, self->query, slice.inputs, slice.rows, self->key_vectors, keys,
                    slice.failure);
}

/* Gives each row words of its own. */
static int accumulate_loosely(struct column_lane *self, struct slice slice) {
  size_t size = schema_size(self->lane->config.schema, true);
  if (!pages_reserve(&self->loose, slice.rows.count * size * sizeof(int64_t)))
    return fail_no_memory(slice.failure);
  self->accumulator.words = memset(self->loose.at, 0, slice.rows.count * size * sizeof(int64_t));
  arena_free(&self->loose_bytes);
  for (size_t i = 0; i < slice.rows.count; i++)
    self->accumulator.places[i] = (uint32_t)(i * size);
  return accumulate(&self->accumulator, slice.inputs, slice.rows, &self->loose_bytes,
                    slice.failure);
}

static int digest_rows(struct column_lane *self, struct slice slice) {
  struct key_column keys;
  if (write_keys(self, slice, &keys) || accumulate_loosely(self, slice))
    return slice.failure->status;
  for (size_t i = 0; i < keys.count; i++)
    self->lane->input_digest += short_key_hash(
        (struct short_key){key_fingerprint(keys.bytes + keys.starts[i], keys.sizes[i]),
                           digest_of_wide(self->accumulator.words + self->accumulator.places[i],
                                          self->lane->config.schema)},
        FINGERPRINT_SEED);
  return ASK_OK;
}

static int accumulate_in_table(struct column_lane *self, struct slice slice) {
  struct table *table = &self->lane->wide.table;
  self->accumulator.words = table->entries.at;
  self->accumulator.words_are_far = table->count * table->entry_size > 256 * KIB;
  lane_count_combined(self->lane, slice.rows.count);
  return accumulate(&self->accumulator, slice.inputs, slice.rows, &table->arena, slice.failure);
}

/* Gives the places of the keys' words in the table, none of which is 0, or returns false. */
static bool find_places(struct lane *lane, const struct key_column *keys, uint32_t *places) {
  if (lane->wide.is_full || !lane_find_wide(lane, keys, places))
    return false;
  uint32_t stride = (uint32_t)(lane->wide.table.entry_size / sizeof(int64_t));
  for (size_t i = 0; i < keys->count; i++)
    places[i] = places[i] * stride + SHORT_KEY_SIZE / sizeof(int64_t);
  return true;
}

/* Sets the accumulator's places, or returns false. */
static bool take_shortcut(struct column_lane *self, struct slice slice) {
  struct shortcut *shortcut = &self->shortcut;
  struct lane *lane = self->lane;
  if (self->shortcut_generation != lane->wide.generation)
    shortcut_forget(shortcut);
  self->shortcut_generation = lane->wide.generation;
  if (!shortcut_find_codes(shortcut, slice.inputs->columns, self->query->key_count, slice.rows,
                           &self->accumulator.vector, lane_memory_share(lane) / 4))
    return false;
  uint32_t *known = shortcut->places.at, *places = self->accumulator.places, found[VECTOR_SIZE];
  const uint32_t *codes = shortcut->codes;
  size_t missed = 0;
  self->accumulator.vector.count = slice.rows.count; /* It has the last key column. */
  VECTOR_FOR_EACH(&self->accumulator.vector, {
    uint32_t place = places[i] = known[codes[i]];
    if (UNLIKELY(!place))
      self->misses[missed++] = (uint16_t)i;
  });
  slice.rows = (struct selection){slice.rows.first, missed, self->misses};
  struct key_column keys;
  if (missed && (write_keys(self, slice, &keys) || !find_places(lane, &keys, found)))
    return false;
  for (size_t i = 0; i < missed; i++)
    places[self->misses[i]] = known[codes[self->misses[i]]] = found[i];
  return true;
}

/* One word of plain integers takes the narrow path, whose combiner is the faster. */
static bool is_narrow(struct column_lane *self, struct slice slice) {
  const struct schema *schema = self->lane->config.schema;
  struct vector *vector = &self->accumulator.vector;
  if (schema->words > 1 || schema->ops[0] == ASK_OP_COUNT)
    return schema->words == 1;
  const struct column *column = &slice.inputs->columns[self->query->word_inputs[0]];
  return column->type.kind <= KIND_UNSIGNED &&
         !accumulator_load(&self->accumulator, slice.inputs, self->query->word_inputs[0],
                           slice.rows, slice.failure) &&
         vector->form == VECTOR_INTEGERS && !vector->places && !vector->exponent;
}

int column_lane_add(struct column_lane *self, const struct inputs *inputs, size_t first,
                    size_t count, struct failure *failure) {
  struct lane *lane = self->lane;
  struct slice slice = {inputs, {first, count, NULL}, failure};
  bool is_table = self->query->is_table;
  if (self->digests_input && (is_table || !is_narrow(self, slice)) && digest_rows(self, slice))
    return failure->status;
  bool combines = lane_combines_wide(lane, count);
  if (is_table && combines && !lane->stamper.window && take_shortcut(self, slice))
    return accumulate_in_table(self, slice);
  struct key_column keys;
  if (failure->status || write_keys(self, slice, &keys) ||
      stamper_stamp(&lane->stamper, &keys, failure))
    return failure->status;
  if (is_narrow(self, slice)) {
    bool counts = lane->config.schema->ops[0] == ASK_OP_COUNT;
    lane_add(lane, &keys, counts ? NULL : self->accumulator.vector.integers);
    return ASK_OK;
  }
  if (combines && find_places(lane, &keys, self->accumulator.places))
    return accumulate_in_table(self, slice);
  if (!accumulate_loosely(self, slice))
    lane_pass_wide(lane, &keys, self->loose.at);
  return failure->status;
}
