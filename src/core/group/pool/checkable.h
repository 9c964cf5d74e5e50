/* Which integer reductions ranks can check, and in what form. A switch gets no others. */
#ifndef ASK_GROUP_POOL_CHECKABLE_H
#define ASK_GROUP_POOL_CHECKABLE_H

#include "core/group/pool/kernel.h"
#include "core/wire/messages/group_messages.h"

enum { SMALLEST_CHECKED_CHUNK = 128 };

static inline bool reduces_integers(const struct signature *signature) {
  return signature->reduction && !type_is_float(signature->type);
}

static inline bool adds_integers(const struct signature *signature) {
  return reduces_integers(signature) && reduction_adds(signature->reduction);
}

/* A limb of a digest needs a bit beside the carries of all ranks. */
static inline bool has_room_for_limbs(const struct signature *signature, uint32_t ranks) {
  return 8 * (uint64_t)signature->element_size > carry_bits(ranks);
}

/* For a dense sum or average. The sum behind an average of small integers seldom fits their type.
 */
static inline bool needs_words(const struct signature *signature, uint32_t ranks) {
  return !has_room_for_limbs(signature, ranks) ||
         (signature->reduction == ASK_REDUCE_AVERAGE && signature->element_size < 4);
}

static inline bool is_beyond_checks(const struct signature *signature, uint32_t ranks) {
  if (!reduces_integers(signature))
    return false;
  if (signature->collective == ASK_SPARSE_ALLREDUCE)
    return !adds_integers(signature) || !has_room_for_limbs(signature, ranks);
  return signature->reduction == ASK_REDUCE_PRODUCT;
}

#endif
