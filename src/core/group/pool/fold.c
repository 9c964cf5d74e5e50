#include "core/group/pool/fold.h"

#include <stdlib.h>

static size_t stride(void) {
  return partial_size(LARGEST_CHUNK, false);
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
    label.count = (uint16_t)partial_finish(fold_tree(self->partials, &recipe, chunks, count),
                                           &recipe, room, are_all ? self->ranks : 0);
  label.flags |= size == recipe.kernel.size ? 0 : LABEL_WIDE;
  *result = (struct chunk){label, room, label_data_size(&label, size), chunks->terms};
  return true;
}
