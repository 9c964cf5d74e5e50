#include "memory/allocator.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_long calls_to_go[CALLS];
static atomic_bool has_refused, refuses_later;
static atomic_long blocks, mapped_bytes;
static _Thread_local bool is_exempt;

void allocator_refuse(enum call call, size_t nth, bool and_all_later) {
  has_refused = false;
  refuses_later = and_all_later;
  calls_to_go[call] = (long)nth;
}

bool allocator_relent(void) {
  refuses_later = false;
  for (enum call call = 0; call < CALLS; call++)
    calls_to_go[call] = 0;
  return has_refused;
}

void allocator_exempt(bool exempt) {
  is_exempt = exempt;
}

struct holdings allocator_holdings(void) {
  return (struct holdings){blocks, mapped_bytes};
}

static bool refuses(enum call call) {
  if (is_exempt || (--calls_to_go[call] != 0 && !(has_refused && refuses_later)))
    return false;
  has_refused = true;
  errno = ENOMEM;
  return true;
}

static void *count_block(void *block) {
  blocks += block != NULL;
  return block;
}

/* Declares real_NAME() and wrapped_NAME() under the names that the linker gives them. */
#define WRAP(type, name, ...)                                                                      \
  type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                          \
  type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                       \
  type wrapped_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
  return refuses(CALL_MALLOC) ? NULL : count_block(real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
  return refuses(CALL_CALLOC) ? NULL : count_block(real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
  return refuses(CALL_ALIGNED_ALLOC) ? NULL : count_block(real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *block, size_t size) {
  void *moved = refuses(CALL_REALLOC) ? NULL : real_realloc(block, size);
  return block ? moved : count_block(moved);
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size) {
  return wrapped_realloc(block, count * size);
}

WRAP(void, free, void *block) {
  blocks -= block != NULL;
  real_free(block);
}

WRAP(void *, mmap, void *hint, size_t size, int protection, int flags, int fd, off_t offset) {
  void *at = refuses(CALL_MMAP) ? MAP_FAILED : real_mmap(hint, size, protection, flags, fd, offset);
  mapped_bytes += at == MAP_FAILED ? 0 : (long)size;
  return at;
}

WRAP(void *, mremap, void *old, size_t old_size, size_t size, int flags, ...) {
  void *at = refuses(CALL_MREMAP) ? MAP_FAILED : real_mremap(old, old_size, size, flags);
  mapped_bytes += at == MAP_FAILED ? 0 : (long)size - (long)old_size;
  return at;
}

WRAP(int, munmap, void *at, size_t size) {
  mapped_bytes -= (long)size;
  return real_munmap(at, size);
}
