#include "core/group/pool/fold.h"

#include <stdlib.h>

static size_t stride(void) {
  return partial_size(LARGEST_CHUNK);
}

/* One partial for each level of the tree. */
bool fold_prepare(struct fold *self) {
  self->partials = aligned_alloc(64, (carry_bits(self->ranks) + 1) * stride());
  return self->partials != NULL;
}

void fold_free(struct fold *self) {
  free(self->partials);
  self->partials = NULL;
}

static struct partial *fold_tree(uint8_t *partials, const struct recipe *recipe,
                                 const struct chunk *chunks, uint32_t count) {
  struct partial *whole = (struct partial *)partials;
  uint32_t left = (uint32_t)floor_power_of_two(count - 1);
  if (count == 1)
    partial_start(whole, recipe, chunks);
  else if (count - left == 1)
    partial_add(fold_tree(partials, recipe, chunks, left), recipe, chunks + left);
  else {
    fold_tree(partials, recipe, chunks, left);
    partial_merge(whole, fold_tree(partials + stride(), recipe, chunks + left, count - left),
                  recipe);
  }
  return whole;
}

/* The same tree, with no copy at its end, for elements that have only one form. */
static void fold_plainly(uint8_t *sum, uint8_t *spare, const struct recipe *recipe,
                         const struct chunk *chunks, uint32_t count) {
  if (count == 1) {
    memcpy(sum, chunks->data, recipe->count * recipe->kernel.size);
    return;
  }
  uint32_t left = (uint32_t)floor_power_of_two(count - 1);
  fold_plainly(sum, spare, recipe, chunks, left);
  if (count - left > 1)
    fold_plainly(spare, spare + stride(), recipe, chunks + left, count - left);
  recipe->kernel.combine(sum, count - left > 1 ? spare : chunks[left].data, recipe->count);
}

static uint32_t fold_elements(const struct fold *self, const struct recipe *recipe,
                              const struct chunk *chunks, uint32_t count, uint32_t ranks,
                              uint8_t *room) {
  const struct kernel *kernel = &recipe->kernel;
  if (recipe->is_sparse || kernel->widen || kernel->dropped || kernel->needs_alignment)
    return partial_finish(fold_tree(self->partials, recipe, chunks, count), recipe, room, ranks);
  fold_plainly(room, self->partials, recipe, chunks, count);
  if (ranks && kernel->averages)
    kernel->divide(room, recipe->count, ranks);
  return recipe->count;
}

bool fold_chunks(const struct fold *self, const struct chunk *chunks, uint32_t count, bool are_all,
                 uint8_t *room, struct chunk *result) {
  struct recipe recipe;
  struct label label = chunks->label;
  const struct chunk *longest = chunks;
  bool is_copy = label.operation == OPERATION_COPY;
  if (!kernel_find(&recipe.kernel, label.operation, self->kernels) ||
      (is_copy && label.flags & LABEL_SPARSE))
    return false;
  label.flags &= LABEL_SPARSE;
  for (const struct chunk *each = chunks; each < chunks + count; each++) {
    if (each->terms != chunks->terms || !labels_go_together(&chunks->label, &each->label) ||
        !recipe_fits(&recipe, each, LARGEST_CHUNK))
      return false;
    label.flags |= each->label.flags & LABEL_WANTED;
    longest = each->label.count > longest->label.count ? each : longest;
  }
  size_t size = are_all ? recipe.kernel.size : recipe.kernel.wide_size;
  if (recipe.count * size > LARGEST_CHUNK)
    return false;
  if (is_copy)
    memcpy(room, longest->data, label.count = longest->label.count);
  else
    label.count =
        (uint16_t)fold_elements(self, &recipe, chunks, count, are_all ? self->ranks : 0, room);
  label.flags |= size == recipe.kernel.size ? 0 : LABEL_WIDE;
  *result = (struct chunk){label, room, label_data_size(&label, size), chunks->terms};
  return true;
}
