/* Combines chunks that are all at hand, in the same pairs as a pool's tree. */
#ifndef ASK_GROUP_POOL_FOLD_H
#define ASK_GROUP_POOL_FOLD_H

#include "core/group/pool/partial.h"

struct fold {
  struct user_kernels kernels;
  uint32_t ranks; /* Of the group, which an average is divided by. */
  uint8_t *partials;
};

/* Needs the kernels and the ranks. Fails only without memory. */
bool fold_prepare(struct fold *self);
void fold_free(struct fold *self);

/* Writes the result's data to `room`, which has LARGEST_CHUNK bytes. Unless these are the chunks of
 * all ranks, it stays wide. Fails if they do not go together. */
bool fold_chunks(const struct fold *self, const struct chunk *chunks, uint32_t count, bool are_all,
                 uint8_t *room, struct chunk *result);

#endif
