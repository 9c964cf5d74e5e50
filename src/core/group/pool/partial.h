/* What some members' chunks come to, in the wide form. Dense, it is an array. Sparse, it is a list
 * of pairs with rising offsets. */
#ifndef ASK_GROUP_POOL_PARTIAL_H
#define ASK_GROUP_POOL_PARTIAL_H

#include "core/group/pool/kernel.h"
#include "core/wire/chunk.h"

/* What all the partials of one chunk have in common. */
struct recipe {
  struct kernel kernel;
  bool is_sparse;
  uint32_t count; /* Dense: of elements. Sparse: the most pairs that a result may have. */
};

struct partial;

size_t partial_size(size_t chunk_size);
/* Whether a pool with chunks of this size has room for it. Fills in the count. */
bool recipe_fits(struct recipe *recipe, const struct chunk *chunk, size_t chunk_size);

/* Whether two members' chunks can be combined. Bytes that are copied come from only one. */
static inline bool labels_go_together(const struct label *one, const struct label *other) {
  return one->operation == other->operation && one->algorithm == other->algorithm &&
         !((one->flags ^ other->flags) & LABEL_SPARSE) &&
         (one->count == other->count || one->flags & LABEL_SPARSE ||
          one->operation == OPERATION_COPY);
}

void partial_start(struct partial *partial, const struct recipe *recipe, const struct chunk *chunk);
void partial_add(struct partial *partial, const struct recipe *recipe, const struct chunk *chunk);
void partial_merge(struct partial *left, struct partial *right, const struct recipe *recipe);
/* Writes a result's data, and returns its count of elements. With `ranks` 0 it
 * stays wide, for the switch above. */
uint32_t partial_finish(struct partial *partial, const struct recipe *recipe, uint8_t *out,
                        uint32_t ranks);

#endif
