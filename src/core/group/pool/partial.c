#include "core/group/pool/partial.h"

#include "core/group/pool/chunk_digest.h"

#define ALIGNED _Alignas(max_align_t)

/* Sparse, the offsets follow the room for the recipe's count of values. */
struct partial {
  uint32_t count;
  ALIGNED uint8_t values[];
};

size_t partial_size(size_t chunk_size) {
  return roundup(sizeof(struct partial) + 2 * chunk_size, 64);
}

static size_t element_size_of(const struct recipe *recipe, const struct chunk *chunk) {
  return chunk->label.flags & LABEL_WIDE ? recipe->kernel.wide_size : recipe->kernel.size;
}

bool recipe_fits(struct recipe *recipe, const struct chunk *chunk, size_t chunk_size) {
  const struct label *label = &chunk->label;
  recipe->is_sparse = label->flags & LABEL_SPARSE;
  recipe->count =
      recipe->is_sparse ? (uint32_t)pairs_in(chunk_size, recipe->kernel.size) : label->count;
  if (recipe->kernel.dropped &&
      (recipe->is_sparse || label->count * recipe->kernel.size < DIGEST_SIZE))
    return false;
  return label_data_size(label, element_size_of(recipe, chunk)) <= MIN(chunk->size, chunk_size) &&
         label->count <= recipe->count;
}

static uint8_t *offsets_of(struct partial *partial, const struct recipe *recipe) {
  return partial->values + recipe->count * recipe->kernel.wide_size;
}

struct pairs {
  const uint8_t *values, *offsets;
  size_t count;
};

/* Values with the same offset are set aside, so that the kernel is called once. Ranks cut their
 * chunks so that the recipe's count of offsets is enough. */
SPECIALISED void merge_pairs_of_size(struct partial *partial, const struct recipe *recipe,
                                     struct pairs right, size_t size) {
  enum { ROOM = LARGEST_CHUNK + ASK_MAX_ELEMENT_SIZE, PAST_ALL = 1 << 16 };
  ALIGNED uint8_t left_values[ROOM], firsts[ROOM], seconds[ROOM];
  uint16_t left_offsets[MOST_PAIRS], places[MOST_PAIRS + 1];
  uint8_t *offsets = offsets_of(partial, recipe);
  size_t left_count = partial->count, l = 0, r = 0, out = 0, met = 0;
  memcpy(left_values, partial->values, left_count * size);
  memcpy(left_offsets, offsets, left_count * OFFSET_SIZE);
  for (; (l < left_count || r < right.count) && out < recipe->count; out++) {
    unsigned of_left = l < left_count ? left_offsets[l] : PAST_ALL;
    unsigned of_right = r < right.count ? load16(right.offsets + OFFSET_SIZE * r) : PAST_ALL;
    const uint8_t *sides[] = {left_values + l * size, right.values + r * size};
    store16(offsets + OFFSET_SIZE * out, (uint16_t)MIN(of_left, of_right));
    memcpy(partial->values + out * size, sides[of_right < of_left], size);
    memcpy(seconds + met * size, sides[of_right <= of_left], size);
    places[met] = (uint16_t)out;
    met += of_left == of_right;
    l += of_left <= of_right;
    r += of_right <= of_left;
  }
  partial->count = (uint32_t)out;
  for (size_t i = 0; i < met; i++)
    memcpy(firsts + i * size, partial->values + places[i] * size, size);
  recipe->kernel.combine(firsts, seconds, met);
  for (size_t i = 0; i < met; i++)
    memcpy(partial->values + places[i] * size, firsts + i * size, size);
}

static void merge_pairs(struct partial *partial, const struct recipe *recipe, struct pairs right) {
  if (recipe->kernel.wide_size == 4)
    merge_pairs_of_size(partial, recipe, right, 4);
  else
    merge_pairs_of_size(partial, recipe, right, recipe->kernel.wide_size);
}

static const uint8_t *offsets_in(const struct recipe *recipe, const struct chunk *chunk) {
  return chunk->data + chunk->label.count * element_size_of(recipe, chunk);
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
    merge_pairs(partial, recipe, (struct pairs){values, offsets_in(recipe, chunk), count});
  else
    combine_arrays(kernel, partial->values, values, count);
}

void partial_start(struct partial *partial, const struct recipe *recipe,
                   const struct chunk *chunk) {
  partial->count = chunk->label.count;
  load(partial->values, recipe, chunk);
  if (recipe->is_sparse)
    memcpy(offsets_of(partial, recipe), offsets_in(recipe, chunk), partial->count * OFFSET_SIZE);
}

void partial_merge(struct partial *left, struct partial *right, const struct recipe *recipe) {
  if (recipe->is_sparse)
    merge_pairs(left, recipe,
                (struct pairs){right->values, offsets_of(right, recipe), right->count});
  else
    combine_arrays(&recipe->kernel, left->values, right->values, recipe->count);
}

uint32_t partial_finish(struct partial *partial, const struct recipe *recipe, uint8_t *out,
                        uint32_t ranks) {
  const struct kernel *kernel = &recipe->kernel;
  size_t count = partial->count, size = count * (ranks ? kernel->size : kernel->wide_size);
  if (ranks)
    kernel_store(kernel, out, partial->values, count, ranks);
  else
    memcpy(out, partial->values, size);
  if (recipe->is_sparse)
    memcpy(out + size, offsets_of(partial, recipe), count * OFFSET_SIZE);
  return (uint32_t)count;
}
