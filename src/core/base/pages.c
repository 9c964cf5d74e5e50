#include "core/base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64 };
enum { POPULATE_WRITE = 23 }; /* Linux before 5.14 refuses it, which costs only speed. */
#define MAPPED_FROM (1 * MIB)
#define HUGE_PAGE (2 * MIB)

static void *allocate(size_t size, bool is_huge) {
  if (size < MAPPED_FROM) {
    void *at = aligned_alloc(CACHE_LINE, size);
    return at ? memset(at, 0, size) : NULL;
  }
  void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (at == MAP_FAILED)
    return NULL;
  madvise(at, size, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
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
    at = allocate(size, !pages->workers);
    if (!at)
      return false;
    if (pages->size)
      memcpy(at, pages->at, pages->size);
    pages_free(pages);
  }
  *pages = (struct pages){at, size, pages->workers};
  return true;
}

void pages_touch(struct pages *pages, size_t first, size_t end) {
  if (pages->size >= MAPPED_FROM)
    madvise((uint8_t *)pages->at + first, end - first, POPULATE_WRITE);
}

/* Lies at the start of the pages that it unmaps. */
struct unmapping {
  struct work work;
  size_t size;
};

static bool unmap_some(struct work *work) {
  struct unmapping *self = CONTAINER_OF(work, struct unmapping, work);
  size_t left = self->size -= HUGE_PAGE;
  munmap((uint8_t *)self + left, HUGE_PAGE);
  return left > 0;
}

void pages_free(struct pages *pages) {
  if (pages->size < MAPPED_FROM) {
    free(pages->at);
  } else if (pages->workers) {
    struct unmapping *unmapping = pages->at;
    *unmapping = (struct unmapping){{.step = unmap_some}, pages->size};
    pages->workers->offer(pages->workers, &unmapping->work);
  } else {
    munmap(pages->at, pages->size);
  }
  *pages = (struct pages){.workers = pages->workers};
}

void pages_move(struct pages *to, struct pages *from) {
  pages_free(to);
  *to = (struct pages){from->at, from->size, to->workers};
  *from = (struct pages){.workers = from->workers};
}
