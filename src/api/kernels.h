/* Users' kernels, from the modules that a context names. */
#ifndef ASK_API_KERNELS_H
#define ASK_API_KERNELS_H

#include "core/base/failure.h"
#include "core/group/pool/kernel_set.h"

enum { MOST_KERNEL_MODULES = 16 };

struct kernel_modules {
  size_t module_count, count;
  void *modules[MOST_KERNEL_MODULES];
  const ask_kernel *kernels[MOST_KERNELS];
};

static inline struct user_kernels kernels_of(const struct kernel_modules *self) {
  return (struct user_kernels){self->kernels, self->count};
}

/* `paths` has colons between. Unload even after a failure. */
int kernels_load(struct kernel_modules *self, const char *paths, struct failure *failure);
void kernels_unload(struct kernel_modules *self);

#endif
