/* What a rank appends to each chunk, so that the result shows whether it is right. A pool combines
 * it with the elements. wire/chunk.h gives the formats. */
#ifndef ASK_GROUP_RANK_CALLS_CHECK_H
#define ASK_GROUP_RANK_CALLS_CHECK_H

#include "core/group/pool/chunk_digest.h"
#include "core/group/rank/calls/integers.h"

enum check_kind {
  CHECK_NONE,
  CHECK_DIGEST,      /* As it is. A pool that drops values takes theirs off. */
  CHECK_SUM,         /* The digest in limbs that cannot wrap. It fails where an element does. */
  CHECK_WRAPPED_SUM, /* That, and a weaker check for chunks in which an element may wrap. */
};

enum { MOST_CHECK_SIZE = 64 };

struct check {
  enum check_kind kind;
  struct integer_type lane; /* What the pool combines. */
  uint32_t giver, givers;
  uint64_t seed; /* The same on all ranks, and another for each chunk once its number is added. */
};

/* A multiple of the lane's. */
size_t check_size(const struct check *check);
/* These two have the check after `size` bytes. */
void check_append(const struct check *check, uint64_t number, uint8_t *data, size_t size);
bool check_holds(const struct check *check, uint64_t number, const uint8_t *data, size_t size);

/* For CHECK_SUM in a sparse chunk, where it follows the `count` values. */
void check_append_to_pairs(const struct check *check, uint64_t number, uint8_t *values,
                           const uint8_t *offsets, size_t count);
bool check_holds_for_pairs(const struct check *check, uint64_t number, const uint8_t *values,
                           const uint8_t *offsets, size_t count);

#endif
