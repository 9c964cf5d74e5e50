/* Zeroed, cache-aligned memory for tables. Large ones sit on huge pages and grow without a copy. */
#ifndef ASK_BASE_PAGES_H
#define ASK_BASE_PAGES_H

#include "core/base/work.h"

struct pages {
  void *at;
  size_t size;
  /* Set for an owner that must not stall. It gets small pages, since in a virtual machine the fault
   * of a huge one can take 3 ms, and these workers unmap them. */
  struct workers *workers;
};

/* Makes room for at least `size` bytes, keeping the contents. On failure nothing changes. */
bool pages_reserve(struct pages *pages, size_t size);
/* Backs a range that is about to be used. A fresh page that is read before it is written faults
 * twice, and the second fault interrupts the other cores. */
void pages_touch(struct pages *pages, size_t first, size_t end);
/* These two leave `workers` as it is. */
void pages_free(struct pages *pages);
void pages_move(struct pages *to, struct pages *from);

#endif
