#include "core/group/pool/partial.h"

#include "core/group/pool/chunk_digest.h"

#define ALIGNED _Alignas(max_align_t)

/* Sparse, the values have room for twice the recipe's count, and so have the offsets after them.
 * Then comes the table, of places in the list counted from 1. */
struct partial {
  uint32_t count;
  ALIGNED uint8_t values[];
};

size_t partial_size(size_t chunk_size, bool is_sparse) {
  return roundup(sizeof(struct partial) +
                     (is_sparse ? 6 * MIN(chunk_size, LARGEST_SPARSE_CHUNK) : 2 * chunk_size),
                 64);
}

static size_t element_size_of(const struct recipe *recipe, const struct chunk *chunk) {
  return chunk->label.flags & LABEL_WIDE ? recipe->kernel.wide_size : recipe->kernel.size;
}

bool recipe_fits(struct recipe *recipe, const struct chunk *chunk, size_t chunk_size) {
  const struct label *label = &chunk->label;
  recipe->is_sparse = label->flags & LABEL_SPARSE;
  recipe->last_offset = label->last_offset;
  recipe->count =
      recipe->is_sparse ? (uint32_t)pairs_in(chunk_size, recipe->kernel.size) : label->count;
  if (recipe->kernel.dropped &&
      (recipe->is_sparse || label->count * recipe->kernel.size < DIGEST_SIZE))
    return false;
  return label_data_size(label, element_size_of(recipe, chunk)) <= MIN(chunk->size, chunk_size) &&
         label->count <= recipe->count;
}

static uint8_t *value_at(struct partial *partial, const struct recipe *recipe, size_t place) {
  return partial->values + place * recipe->kernel.wide_size;
}

static uint16_t *offsets_of(struct partial *partial, const struct recipe *recipe) {
  return (uint16_t *)value_at(partial, recipe, 2 * recipe->count);
}

static uint16_t *table_of(struct partial *partial, const struct recipe *recipe) {
  return offsets_of(partial, recipe) + 2 * recipe->count;
}

static size_t table_size(const struct recipe *recipe) {
  return floor_power_of_two(4 * recipe->count);
}

static void empty(struct partial *partial, const struct recipe *recipe) {
  partial->count = 0;
  memset(table_of(partial, recipe), 0, table_size(recipe) * sizeof(uint16_t));
}

static void combine_one(const struct kernel *kernel, uint8_t *left, const uint8_t *right) {
  ALIGNED uint8_t copies[2][ASK_MAX_ELEMENT_SIZE];
  if (!kernel->needs_alignment) {
    kernel->combine(left, right, 1);
    return;
  }
  kernel->combine(memcpy(copies[0], left, kernel->size), memcpy(copies[1], right, kernel->size), 1);
  memcpy(left, copies[0], kernel->size);
}

/* A place never changes hands, so an offset's values meet in the order in which they came. */
static void add_pair(struct partial *partial, const struct recipe *recipe, uint16_t offset,
                     const uint8_t *value) {
  size_t size = table_size(recipe);
  size_t home =
      recipe->last_offset < size ? offset % size : (offset * 40503U & 0xFFFF) * size >> 16;
  uint16_t *place = &table_of(partial, recipe)[home], *offsets = offsets_of(partial, recipe);
  if (*place && offsets[*place - 1] == offset) {
    combine_one(&recipe->kernel, value_at(partial, recipe, *place - 1), value);
    return;
  }
  offsets[partial->count] = offset;
  memcpy(value_at(partial, recipe, partial->count++), value, recipe->kernel.wide_size);
  *place = *place ? *place : (uint16_t)partial->count;
}

static void sort_by_byte(uint16_t *out, const uint16_t *in, size_t count, const uint16_t *offsets,
                         unsigned shift) {
  uint16_t starts[257] = {0};
  for (size_t i = 0; i < count; i++)
    starts[(offsets[i] >> shift & 0xFF) + 1]++;
  for (size_t i = 1; i < 256; i++)
    starts[i] += starts[i - 1];
  for (size_t i = 0; i < count; i++) {
    uint16_t place = in ? in[i] : (uint16_t)i;
    out[starts[offsets[place] >> shift & 0xFF]++] = place;
  }
}

/* Sorts the pairs, and merges those that spilled. Ranks cut their chunks so that the recipe's count
 * of offsets is enough. */
static void settle(struct partial *partial, const struct recipe *recipe) {
  uint16_t by_low[2 * MOST_PAIRS], order[2 * MOST_PAIRS], offsets[2 * MOST_PAIRS];
  uint8_t values[4 * LARGEST_CHUNK];
  size_t count = partial->count, size = recipe->kernel.wide_size;
  memcpy(offsets, offsets_of(partial, recipe), count * sizeof *offsets);
  memcpy(values, partial->values, count * size);
  sort_by_byte(by_low, NULL, count, offsets, 0);
  sort_by_byte(order, by_low, count, offsets, 8);
  empty(partial, recipe);
  for (size_t i = 0; i < count; i++) {
    const uint8_t *value = values + order[i] * size;
    if (i && offsets[order[i]] == offsets[order[i - 1]])
      combine_one(&recipe->kernel, value_at(partial, recipe, partial->count - 1), value);
    else if (partial->count < recipe->count)
      add_pair(partial, recipe, offsets[order[i]], value);
  }
}

static void add_pairs(struct partial *partial, const struct recipe *recipe, const uint8_t *values,
                      const void *offsets, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (partial->count == 2 * recipe->count)
      settle(partial, recipe);
    add_pair(partial, recipe, load16((const uint8_t *)offsets + OFFSET_SIZE * i),
             values + i * recipe->kernel.wide_size);
  }
}

static void *load(void *wide, const struct recipe *recipe, const struct chunk *chunk) {
  if (chunk->label.flags & LABEL_WIDE)
    return memcpy(wide, chunk->data, chunk->label.count * recipe->kernel.wide_size);
  kernel_load(&recipe->kernel, wide, chunk->data, chunk->label.count);
  return wide;
}

/* The digest loses what the values lose, so it stays that of the values. */
static void combine_arrays(const struct kernel *kernel, uint8_t *left, const uint8_t *right,
                           size_t count) {
  if (kernel->dropped) {
    ALIGNED uint8_t dropped[LARGEST_CHUNK];
    size_t size = count * kernel->size - DIGEST_SIZE;
    count = size / kernel->size;
    kernel->dropped(memcpy(dropped, left, size), right, count);
    uint64_t change = kernel->drops * (DIGEST_PRIME - digest_of_integers(dropped, size, 0));
    store64(left + size, (load64(left + size) + load64(right + size) + change) % DIGEST_PRIME);
  }
  kernel->combine(left, right, count);
}

void partial_add(struct partial *partial, const struct recipe *recipe, const struct chunk *chunk) {
  ALIGNED uint8_t scratch[2 * LARGEST_CHUNK];
  const struct kernel *kernel = &recipe->kernel;
  size_t count = chunk->label.count;
  const uint8_t *values =
      kernel->widen || kernel->needs_alignment ? load(scratch, recipe, chunk) : chunk->data;
  if (recipe->is_sparse)
    add_pairs(partial, recipe, values, chunk->data + count * element_size_of(recipe, chunk), count);
  else
    combine_arrays(kernel, partial->values, values, count);
}

void partial_start(struct partial *partial, const struct recipe *recipe,
                   const struct chunk *chunk) {
  if (recipe->is_sparse) {
    empty(partial, recipe);
    partial_add(partial, recipe, chunk);
  } else {
    partial->count = recipe->count;
    load(partial->values, recipe, chunk);
  }
}

void partial_merge(struct partial *left, struct partial *right, const struct recipe *recipe) {
  if (recipe->is_sparse)
    add_pairs(left, recipe, right->values, offsets_of(right, recipe), right->count);
  else
    combine_arrays(&recipe->kernel, left->values, right->values, recipe->count);
}

uint32_t partial_finish(struct partial *partial, const struct recipe *recipe, uint8_t *out,
                        uint32_t ranks) {
  const struct kernel *kernel = &recipe->kernel;
  if (recipe->is_sparse)
    settle(partial, recipe);
  size_t count = partial->count, size = count * (ranks ? kernel->size : kernel->wide_size);
  if (ranks)
    kernel_store(kernel, out, partial->values, count, ranks);
  else
    memcpy(out, partial->values, size);
  if (recipe->is_sparse)
    memcpy(out + size, offsets_of(partial, recipe), count * OFFSET_SIZE);
  return (uint32_t)count;
}
