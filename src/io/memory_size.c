#include "io/memory_size.h"

#include <unistd.h>

uint64_t memory_size(void) {
  return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
