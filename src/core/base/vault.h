/* A small file that outlives its process, which the node's host provides. One thread at a time. */
#ifndef ASK_BASE_VAULT_H
#define ASK_BASE_VAULT_H

#include "core/base/failure.h"
#include "core/base/pages.h"

/* How far the file had come to which the program appends its results. */
struct output_end {
  uint64_t file; /* Tells it from others of its name, or is 0 if there is none. */
  uint64_t size;
};

struct vault {
  /* Sets *size to 0 if there is no file. */
  int (*read)(struct vault *vault, struct pages *bytes, size_t *size, struct failure *failure);
  /* All or nothing, and it then survives a power cut. With no bytes, it removes the file. */
  int (*replace)(struct vault *vault, const void *bytes, size_t size, struct failure *failure);
  /* After a replace. It is quick, and survives only the end of the process. */
  int (*append)(struct vault *vault, const void *bytes, size_t size, struct failure *failure);
  struct output_end (*measure_output)(struct vault *vault);
  /* Removes what was added since, for good. Returns false if it is no longer that file. */
  bool (*rewind_output)(struct vault *vault, struct output_end end);
  void (*close)(struct vault *vault);
  uint64_t boot; /* Differs each time that the machine starts. */
  const char *name;
};

static inline void vault_close(struct vault *vault) {
  if (vault)
    vault->close(vault);
}

#endif
