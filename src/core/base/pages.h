/* Zeroed, cache-aligned memory for tables. Large ones sit on huge pages and grow without a copy. */
#ifndef ASK_BASE_PAGES_H
#define ASK_BASE_PAGES_H

#include "core/base/base.h"

struct pages {
  void *at;
  size_t size;
};

/* Makes room for at least `size` bytes, keeping the contents. On failure nothing changes. */
bool pages_reserve(struct pages *pages, size_t size);
void pages_free(struct pages *pages);

#endif
