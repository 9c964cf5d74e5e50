/* Stands between libask and the system's allocators, through the linker's --wrap. It counts what is
 * held, and refuses the allocations that it is told to. */
#ifndef ASK_TESTS_MEMORY_ALLOCATOR_H
#define ASK_TESTS_MEMORY_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

enum call {
  CALL_MALLOC,
  CALL_CALLOC,
  CALL_REALLOC,
  CALL_ALIGNED_ALLOC,
  CALL_MMAP,
  CALL_MREMAP,
  CALLS
};

/* Refuses the nth such call from now, counting from 1 over all threads, and if asked every
 * allocation after it. Each kind is counted apart, so that the order of threads matters less. */
void allocator_refuse(enum call call, size_t nth, bool and_all_later);
/* Refuses no more. Returns whether it did. */
bool allocator_relent(void);
/* While set, this thread's allocations are the test's own, and succeed. */
void allocator_exempt(bool exempt);

struct holdings {
  long blocks, mapped_bytes;
};

struct holdings allocator_holdings(void);

#endif
