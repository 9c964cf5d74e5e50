#include "api/kernels.h"

#include "core/group/pool/kernel.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

static int add_kernel(struct kernel_modules *self, const ask_kernel *kernel, const char *path,
                      struct failure *failure) {
  if (kernel->size < sizeof *kernel || !kernel->name || !kernel->combine || !kernel->element_size ||
      kernel->element_size > ASK_MAX_ELEMENT_SIZE)
    return fail(failure, ASK_ERROR_USAGE,
                "a kernel in %s lacks its size, name or function, or an element_size from 1 to %d",
                path, ASK_MAX_ELEMENT_SIZE);
  for (size_t i = 0; i < self->count; i++)
    if (operation_of_name(self->kernels[i]->name) == operation_of_name(kernel->name))
      return fail(failure, ASK_ERROR_USAGE, "kernel \"%s\" in %s clashes with \"%s\"", kernel->name,
                  path, self->kernels[i]->name);
  if (self->count == MOST_KERNELS)
    return fail(failure, ASK_ERROR_USAGE, "there are more than %d kernels", MOST_KERNELS);
  self->kernels[self->count++] = kernel;
  return ASK_OK;
}

static int load_module(struct kernel_modules *self, const char *path, struct failure *failure) {
  if (self->module_count == MOST_KERNEL_MODULES)
    return fail(failure, ASK_ERROR_USAGE, "there are more than %d modules of kernels",
                MOST_KERNEL_MODULES);
  void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!module)
    return fail(failure, ASK_ERROR_SYSTEM, "cannot load kernels: %s", dlerror());
  self->modules[self->module_count++] = module;
  const ask_kernel *(*entry)(size_t) = dlsym(module, "ask_kernel_v1");
  if (!entry)
    return fail(failure, ASK_ERROR_USAGE, "%s does not export ask_kernel_v1", path);
  for (size_t i = 0; !failure->status && entry(i); i++)
    add_kernel(self, entry(i), path, failure);
  return failure->status;
}

int kernels_load(struct kernel_modules *self, const char *paths, struct failure *failure) {
  for (size_t size; paths && *paths && !failure->status; paths += size + (paths[size] == ':')) {
    size = strcspn(paths, ":");
    /* dlopen() would look for a bare name among the system's libraries. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%.*s", memchr(paths, '/', size) ? "" : "./", (int)size, paths);
    if (size)
      load_module(self, path, failure);
  }
  return failure->status;
}

void kernels_unload(struct kernel_modules *self) {
  while (self->module_count)
    dlclose(self->modules[--self->module_count]);
}
