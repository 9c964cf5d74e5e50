/* Which of users' kernels the parties to a group have loaded. */
#ifndef ASK_GROUP_POOL_KERNEL_SET_H
#define ASK_GROUP_POOL_KERNEL_SET_H

#include "core/group/pool/kernel.h"
#include "core/wire/messages/group_messages.h"

static inline uint32_t kernel_id(const char *name, size_t element_size) {
  return operation_of_name(name) + (uint32_t)element_size;
}

static inline void kernel_set_of(struct kernel_set *set, struct user_kernels kernels) {
  set->count = (uint32_t)kernels.count;
  for (size_t i = 0; i < kernels.count; i++)
    set->ids[i] = kernel_id(kernels.items[i]->name, kernels.items[i]->element_size);
}

static inline bool kernel_set_has(const struct kernel_set *set, uint32_t id) {
  for (uint32_t i = 0; i < set->count; i++)
    if (set->ids[i] == id)
      return true;
  return false;
}

static inline void kernel_set_intersect(struct kernel_set *set, const struct kernel_set *other) {
  for (uint32_t i = set->count; i--;)
    if (!kernel_set_has(other, set->ids[i]))
      set->ids[i] = set->ids[--set->count];
}

#endif
