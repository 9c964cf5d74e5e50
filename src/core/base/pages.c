#include "core/base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64 };
#define MAPPED_FROM (1 * MIB)
#define HUGE_PAGE (2 * MIB)

static void *allocate(size_t size) {
  if (size < MAPPED_FROM) {
    void *at = aligned_alloc(CACHE_LINE, size);
    return at ? memset(at, 0, size) : NULL;
  }
  void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (at == MAP_FAILED)
    return NULL;
  madvise(at, size, MADV_HUGEPAGE);
  return at;
}

bool pages_reserve(struct pages *pages, size_t size) {
  if (size <= pages->size)
    return true;
  size = roundup(MAX(size, 2 * pages->size), CACHE_LINE);
  if (size >= MAPPED_FROM)
    size = roundup(size, HUGE_PAGE);

  void *at;
  if (pages->size >= MAPPED_FROM) {
    at = mremap(pages->at, pages->size, size, MREMAP_MAYMOVE);
    if (at == MAP_FAILED)
      return false;
  } else {
    at = allocate(size);
    if (!at)
      return false;
    if (pages->size)
      memcpy(at, pages->at, pages->size);
    pages_free(pages);
  }
  *pages = (struct pages){at, size};
  return true;
}

void pages_free(struct pages *pages) {
  if (pages->size >= MAPPED_FROM)
    munmap(pages->at, pages->size);
  else
    free(pages->at);
  *pages = (struct pages){0};
}
